package pebblestore_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func opener(dir string, more ...pebblestore.Option) storetest.Opener {
	return func(options durable.Options) (durable.Store, error) {
		return pebblestore.Open(dir, options, more...)
	}
}

func onDisk(tb testing.TB, dir string) *storetest.Harness {
	return storetest.NewHarness(tb, opener(dir), durable.Options{})
}

func onFS(tb testing.TB, files vfs.FS) *storetest.Harness {
	return storetest.NewHarness(tb, opener("/data", pebblestore.WithFS(files)), durable.Options{})
}

// noise returns bytes that do not compress.
func noise(seed uint64, size int) string {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	bytes := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(bytes) // it never fails
	return string(bytes)
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Opener { return opener("/data", pebblestore.WithFS(vfs.NewMem())) })
}

func TestTheFolderComesWithTheFirstDurableAndIsPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state", "pubsub")
	h := onDisk(t, dir)
	_, err := h.Store.Put(h.Ctx, durable.Settings{Name: "d", Patterns: []string{strings.Repeat("?", 65)}})
	h.Refused(err, durable.ErrInvalid)
	_, _, err = h.Store.Attach(h.Ctx, durable.Attachment{Settings: durable.Settings{Name: "d"}})
	h.Refused(err, durable.ErrNotFound)
	h.Reopen()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the folder is there before any durable: %v", err)
	}

	h.Put(durable.Settings{Name: "d"})
	for _, path := range []string{dir, filepath.Join(dir, "durables")} {
		info, err := os.Stat(path)
		h.Must(err)
		if mode := info.Mode().Perm(); mode != 0o700 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}
}

func TestASecondStoreOnTheFolderIsRefused(t *testing.T) {
	dir := t.TempDir()
	h := onDisk(t, dir)
	_, err := pebblestore.Open(dir, durable.Options{})
	h.Refused(err, pebblestore.ErrInUse, dir)
}

func TestTwoStoresOpenedBeforeTheFolderExistsNeverShareIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pubsub")
	first, second := onDisk(t, dir), onDisk(t, dir)
	first.Put(durable.Settings{Name: "first"})
	first.Publish("first", "1")
	_, err := second.Store.Put(second.Ctx, durable.Settings{Name: "second", Channels: []string{"c"}})
	second.Refused(err, durable.ErrUnavailable, dir, "in use")

	first.Must(first.Store.Close())
	second.Put(durable.Settings{Name: "second"})
	second.Attach("first", "", 0).Want("1")
}

func TestHasDurables(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pubsub")
	check := func(want bool) {
		t.Helper()
		if got, err := pebblestore.HasDurables(dir); got != want || err != nil {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
	check(false)
	h := onDisk(t, dir)
	h.Put(durable.Settings{Name: "d"})
	h.Must(h.Store.Close())
	check(true)
	h.Reopen()
	h.Must(h.Store.Delete(h.Ctx, "d"))
	h.Must(h.Store.Close())
	check(false)
}

func inMemory(tb testing.TB, options durable.Options) *storetest.Harness {
	return storetest.NewHarness(tb, func(options durable.Options) (durable.Store, error) {
		return pebblestore.InMemory(options), nil
	}, options)
}

func TestIdleDurablesCostNoGoroutines(t *testing.T) {
	const durables = 600
	h := inMemory(t, durable.Options{})
	before := runtime.NumGoroutine()
	for i := range durables {
		h.Put(durable.Settings{Name: fmt.Sprint(i), Channels: []string{"all"}})
	}
	h.Publish("all", "1")
	if more := runtime.NumGoroutine() - before; more > durables/4 {
		t.Errorf("%d durables took %d goroutines", durables, more)
	}
	listed, err := h.Store.List(h.Ctx, "", 2*durables, nil)
	if stats := h.Store.Stats(); err != nil || len(listed) != durables || stats.Backlog != durables {
		t.Errorf("listed %d durables (%v) with the totals %+v", len(listed), err, stats)
	}

	_, err = h.Append(storetest.Messages("all", strings.Repeat("x", 1<<20))).Outcome(0)
	h.Refused(err, durable.ErrLimit, fmt.Sprint(durables), fmt.Sprint(pebblestore.MaxCopyBytes))
}

func TestANewcomerAtFirstLeavesTheQueueToRunningConsumers(t *testing.T) {
	h := inMemory(t, durable.Options{})
	h.Put(durable.Settings{Name: "d"})
	h.Publish("d", "1", "2")
	h.Attach("d", "", 1).Want("1")
	halfClosed, cancel := context.WithCancel(h.Ctx)
	cancel()
	// A pause of this goroutine could let one look outstay the delay, but not all.
	for range 20 {
		look := h.Attach("d", "", 0)
		next, _ := look.Next(halfClosed)
		if h.Must(look.Detach(durable.Detached)); len(next.Items) == 0 {
			return
		}
	}
	t.Fatal("every look took a message")
}
