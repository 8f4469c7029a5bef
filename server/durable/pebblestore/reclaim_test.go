package pebblestore_test

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pubsub/pubsub/server/durable"
)

func TestLargeMessagesThatWereHeldForLongGiveTheirSpaceBack(t *testing.T) {
	const messages, size = 12, 1 << 20
	disk := vfs.NewMem()
	h := onFS(t, disk)
	h.Put(durable.Settings{Name: "d"})
	for i := range messages {
		h.Publish("d", fmt.Sprint(i+1, " ", noise(0, size)))
	}
	r := h.Attach("d", "", 0)
	for range messages {
		r.Read()
	}
	h.Reopen() // which saves the head past them, and moves them to blob files
	if stored := fileBytes(disk, ".blob"); stored < messages*size {
		t.Fatalf("the blob files hold only %d bytes", stored)
	}

	drain(h, "d")
	eventually(h, "the space is free", func() bool { return fileBytes(disk, ".blob") < messages*size/3 })
}
