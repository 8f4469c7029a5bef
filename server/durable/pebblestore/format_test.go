package pebblestore_test

import (
	"encoding/binary"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

var writeFixture = flag.String("write-fixture", "", "write the fixture of a new format version to this `folder`")

var (
	fixtureSettings = durable.Settings{
		Name: "billing", Channels: []string{"orders"}, Patterns: []string{"refunds.*"},
		MaxBytes: 1 << 20, MaxFailures: 1, AckTimeout: time.Hour,
	}
	fixtureMessage = hub.Message{
		Channel: "refunds.eu", Payload: []byte(noise(0, 600) + strings.Repeat("compressed, shared, and in a blob file. ", 20)),
		Headers: []hub.Header{{Key: "traceparent", Value: "00"}},
	}
)

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-fixture")
	}
	h := onDisk(t, *writeFixture)
	h.Put(fixtureSettings)
	h.Put(durable.Settings{Name: "latest", Channels: []string{"orders"}, MaxBytes: 10, DropOldest: true})
	h.Put(durable.Settings{Name: "refunds", Channels: []string{"refunds.eu"}})
	h.Publish("orders", "held", "done", "bad")
	r := h.Attach("billing", "", 0)
	r.Want("held", "done", "bad")
	r.Ack(r.Sequences("done"))
	r.Nack(r.Sequences("bad"), 0)
	h.Must(r.Detach(durable.Detached))
	h.Append([]hub.Message{fixtureMessage})
	h.Put(durable.Settings{Name: "delays"})
	h.Publish("delays", "waiting", "due")
	r = h.Attach("delays", "", 0)
	r.Want("waiting", "due")
	r.Nack(r.Sequences("waiting"), durable.LongestWait)
	r.Nack(r.Sequences("due"), time.Second)
	h.Reopen() // so that some is in tables, and the rest in the log
	h.Publish("orders", "last")
}

func TestAVersion1StoreOpens(t *testing.T) {
	openFixture(t, "version1")
}

func TestAVersion2StoreOpens(t *testing.T) {
	h := openFixture(t, "version2")
	h.WantBacklog("delays", 2)
	r := h.Attach("delays", "", 0)
	r.Want("due#2")
	r.WantNothing()
}

// openFixture checks what all fixtures have. Each was written once and must never be
// regenerated: it stands for the folders that users have.
func openFixture(t *testing.T, name string) *storetest.Harness {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))); err != nil {
		t.Fatal(err)
	}
	h := onDisk(t, dir)
	if got := h.Status("billing").Settings; !reflect.DeepEqual(got, fixtureSettings) {
		t.Fatalf("got %+v, want %+v", got, fixtureSettings)
	}
	h.Publish("refunds.us", "new")
	billing := h.Attach("billing", "", 0)
	billing.Want("held#2")
	for sequence, got := range map[uint64]durable.Delivery{4: billing.Read(), 1: h.Attach("refunds", "", 0).Read()} {
		if got.Sequence != sequence || !reflect.DeepEqual(got.Message, fixtureMessage) {
			t.Fatalf("got %+v", got)
		}
	}
	billing.Want("last", "new")
	h.Attach("billing.dead", "", 0).Want("bad")
	latest := h.Attach("latest", "", 0)
	if latest.Want("last"); latest.Dropped != 3 {
		t.Fatalf("told of %d dropped messages, want 3", latest.Dropped)
	}
	return h
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

// tampered returns the files of a store with one durable, d, that has a message
// in flight and another behind it, after one of its keys has been overwritten.
func tampered(t *testing.T, key, value []byte) vfs.FS {
	files := vfs.NewMem()
	h := onFS(t, files)
	h.Put(durable.Settings{Name: "d"})
	h.Publish("d", "1", "2")
	h.Attach("d", "", 1).Want("1")
	overwrite(h, files, key, value)
	return files
}

// overwrite closes a store, and changes one of its keys.
func overwrite(h *storetest.Harness, files vfs.FS, key, value []byte) {
	h.Must(h.Store.Close())
	db, err := pebble.Open("/data/durables", &pebble.Options{FS: files, Logger: quietLogger{pebble.DefaultLogger}})
	h.Must(err)
	h.Must(db.Set(key, value, pebble.Sync))
	h.Must(db.Close())
}

func keyOf(space byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{space}, 1), number)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	files := tampered(t, []byte("version"), []byte("3"))
	h := inMemory(t, durable.Options{})
	for range 2 { // the first refusal must not leave the folder locked
		_, err := pebblestore.Open("/data", durable.Options{}, pebblestore.WithFS(files))
		h.Refused(err, pebblestore.ErrNewerFormat, "/data", "version 3", "version 2")
	}
}

func TestAClockSetBackDoesNotLengthenADelay(t *testing.T) {
	saved := uint64(time.Now().AddDate(1, 0, 0).UnixMilli())
	r := onFS(t, tampered(t, keyOf('d', 4), durable.AppendNumbers(nil, saved, 1, 20))).Attach("d", "", 0)
	if got := r.Read().Sequence + r.Read().Sequence; got != 1+2 {
		t.Fatalf("the sequences add up to %d", got)
	}
}

// FuzzStoredValues checks that whatever a key holds, the store gives messages or
// an error, and neither panics nor hangs.
func FuzzStoredValues(f *testing.F) {
	keys := [][]byte{keyOf('d', 1), keyOf('d', 2), keyOf('d', 3), keyOf('m', 2), keyOf('d', 4)}
	f.Add(uint8(0), []byte("\x01d\x00\x00\x00\x00\x01\x01d\x00"))
	f.Add(uint8(1), []byte{3, 4})
	f.Add(uint8(2), []byte{2, 2, 1, 0, 0, 1, 1, 2, 1, 0, 0})
	f.Add(uint8(2), []byte{2, 2, 1, 0, 0, 0, 1, 2, 1, 0, 0})
	f.Add(uint8(3), slices.Concat(make([]byte, 11), []byte("\x02\x00\x01d\x011\x00\x01d\x012\x00")))
	f.Add(uint8(4), []byte{1, 1, 1})
	f.Fuzz(func(t *testing.T, which uint8, value []byte) {
		files := tampered(t, keys[int(which)%len(keys)], value)
		store, err := pebblestore.Open("/data", durable.Options{}, pebblestore.WithFS(files))
		if err != nil {
			if !strings.Contains(err.Error(), "/data") {
				t.Fatalf("the error %q does not name the folder", err)
			}
			return
		}
		defer store.Close()
		c, status, err := store.Attach(t.Context(), durable.Attachment{Settings: durable.Settings{Name: "d"}})
		if err != nil || status.Backlog == 0 {
			return
		}
		if next, err := c.Next(t.Context()); err == nil && len(next.Items) == 0 {
			t.Fatalf("got nothing from a backlog of %d", status.Backlog)
		}
	})
}
