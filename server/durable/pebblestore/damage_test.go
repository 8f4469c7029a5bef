package pebblestore_test

import (
	"encoding/binary"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

func TestADamagedChunkEndsItsConsumerAndSparesTheStore(t *testing.T) {
	h := onFS(t, tampered(t, keyOf('m', 2), []byte("damaged")))
	_, err := h.Attach("d", "", 0).Next(h.Ctx)
	h.Refused(err, durable.ErrUnavailable, `"d"`, "damaged")
	h.Must(h.Store.Delete(h.Ctx, "d"))
}

func wantOtherDurablesToWork(h *storetest.Harness) {
	h.Helper()
	h.Put(durable.Settings{Name: "other"})
	h.Publish("other", "fine")
	h.Attach("other", "", 0).Handle("fine")
}

// withBadBlobs returns a store whose blob files cannot be read while failing is set.
func withBadBlobs(t *testing.T, files vfs.FS, log *logBook, failing *atomic.Bool) *storetest.Harness {
	files = errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".blob") {
			return errorfs.ErrInjected
		}
		return nil
	}))
	return storetest.NewHarness(t, opener("/data", pebblestore.WithFS(files)), log.options())
}

func TestAQueueThatCannotReadItsOldestRefusesPublishesUntilItCan(t *testing.T) {
	var failing atomic.Bool
	h := withBadBlobs(t, vfs.NewMem(), new(logBook), &failing)
	h.Put(durable.Settings{Name: "d", MaxBytes: 1500, DropOldest: true})
	h.Publish("d", noise(1, 1000))
	h.Reopen() // which moves the message to a blob file

	failing.Store(true)
	h.Publish("d", noise(2, 1000))
	publish := func() error {
		_, err := h.Append(storetest.Messages("d", "3")).Outcome(0)
		return err
	}
	h.Refused(publish(), durable.ErrUnavailable, `"d"`, "injected")
	wantOtherDurablesToWork(h)

	failing.Store(false)
	eventually(h, "it takes publishes again", func() bool { return publish() == nil })
	r := h.Attach("d", "", 0)
	if r.Want(noise(2, 1000), "3"); r.Dropped != 1 {
		t.Fatalf("told of %d dropped messages, want 1", r.Dropped)
	}
}

func TestADeadLetterThatCannotBeReadStaysInItsQueue(t *testing.T) {
	var failing atomic.Bool
	var log logBook
	files := vfs.NewMem()
	h := withBadBlobs(t, files, &log, &failing)
	h.Put(durable.Settings{Name: "filler"})
	h.Publish("filler", noise(0, 5<<20))
	h.Reopen()
	h.Put(durable.Settings{Name: "d", MaxFailures: 1})
	payload := noise(1, 1000)
	h.Publish("d", payload)
	r := h.Attach("d", "", 0)
	sequence := r.Read().Sequence
	// Reclaiming space moves the held message from memory to a blob file, past the cache.
	h.Must(h.Store.Delete(h.Ctx, "filler"))
	eventually(h, "the space is free", func() bool { return fileBytes(files, ".blob") < 1<<20 })

	failing.Store(true)
	r.Nack([]uint64{sequence}, 0)
	eventually(h, "the move has failed", func() bool { return log.count("cannot read a durable") > 0 })
	wantOtherDurablesToWork(h)
	h.WantBacklog("d", 1)

	failing.Store(false)
	r.Nack([]uint64{r.Read().Sequence}, 0)
	h.Attach("d.dead", "", 0).Want(payload)
}

func TestADamagedCountOfSharersCostsNoMessage(t *testing.T) {
	files := vfs.NewMem()
	h := onFS(t, files)
	h.Put(durable.Settings{Name: "deleted", Channels: []string{"c"}})
	h.Put(durable.Settings{Name: "kept", Channels: []string{"c"}})
	h.Publish("c", noise(0, 2000))
	overwrite(h, files, binary.BigEndian.AppendUint64(append([]byte{'c'}, make([]byte, 8)...), 1), []byte{0xff})

	h = onFS(t, files)
	h.Must(h.Store.Delete(h.Ctx, "deleted"))
	h.Attach("kept", "", 0).Want(noise(0, 2000))
}
