package pebblestore

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// This is tested from within because, through a store, it takes a race between Pebble's
// goroutines for a failed write to end the process.
func TestAFailedWriteIsReportedByEverySyncAfterItAndNoSooner(t *testing.T) {
	writes := 0
	files := gatheringFS{errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite {
			if writes++; writes == 1 {
				return errorfs.ErrInjected
			}
		}
		return nil
	}))}
	file, err := files.Create("000001.log", vfs.WriteCategoryUnspecified)
	if err != nil {
		t.Fatal(err)
	}
	block := make([]byte, gatherBytes/2)
	for i, report := range []func() error{file.SyncData, file.Sync, file.Close} {
		for range 3 {
			if n, err := file.Write(block); n != len(block) || err != nil {
				t.Fatalf("a write returned %d, %v", n, err)
			}
		}
		if err := report(); !errors.Is(err, errorfs.ErrInjected) {
			t.Errorf("report %d is %v", i+1, err)
		}
	}
	if writes != 1 {
		t.Errorf("%d writes followed the gap", writes-1)
	}
}
