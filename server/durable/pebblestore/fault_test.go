package pebblestore_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

// progress is what a store has promised so far. Messages are numbered from 1.
type progress struct {
	published int64 // every message up to this is on disk
	delivered int64 // the last that a consumer of "worked" saw
	settled   int64 // every ack and nack up to this is permanent
}

// TestPowerLossKeepsEveryAcknowledgedPublish cuts the power at a random file
// operation, several times over on the same disk. One durable only collects; the
// other is consumed, and sends every seventh message to its dead-letter queue.
func TestPowerLossKeepsEveryAcknowledgedPublish(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			files := vfs.NewCrashableMem()
			var promised progress
			for range 3 {
				files, promised = workUntilPowerLoss(t, files, random, promised)
				promised.published = checkRecovery(t, files.CrashClone(vfs.CrashCloneCfg{}), promised)
			}
		})
	}
}

func workUntilPowerLoss(t *testing.T, files *vfs.MemFS, random *rand.Rand, now progress) (survivor *vfs.MemFS, promised progress) {
	var mu sync.Mutex // guards now, and the results until the power is cut
	var cut atomic.Bool
	countdown := 1 + random.IntN(150)
	loss := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: rand.New(rand.NewPCG(random.Uint64(), 0))}
	h := onFS(t, errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			if countdown--; countdown == 0 {
				survivor, promised = files.CrashClone(loss), now
				cut.Store(true)
			}
		}
		return nil
	})))
	record := func(field *int64, value int64) {
		mu.Lock()
		defer mu.Unlock()
		*field = max(*field, value)
	}

	// The collector comes last, so that if it exists then so does the other.
	h.Put(durable.Settings{Name: "worked", Channels: []string{"c"}, MaxFailures: 1})
	h.Put(durable.Settings{Name: "collected", Channels: []string{"c"}})
	for last := h.Status("collected").Backlog; !cut.Load(); {
		var commits []durable.Commit
		for i := range 3 {
			payload := fmt.Sprint(last+int64(i)+1, " ", strings.Repeat(".", random.IntN(1<<random.IntN(18))))
			commits = append(commits, h.Store.Append(storetest.Messages("c", payload), nil))
		}
		for _, commit := range commits {
			h.Must(commit.Wait(h.Ctx))
			last++
			record(&now.published, last)
		}
		r := h.Attach("worked", "", 0)
		for range h.Status("worked").Backlog {
			d := r.Read()
			if record(&now.delivered, number(h, d)); number(h, d)%7 == 0 {
				r.Nack([]uint64{d.Sequence}, 0)
			} else {
				r.Ack([]uint64{d.Sequence})
			}
		}
		h.Must(r.Detach(true))
		record(&now.settled, last)
	}
	h.Must(h.Store.Close())
	return survivor, promised
}

// checkRecovery returns the number of messages that survived.
func checkRecovery(t *testing.T, files vfs.FS, promised progress) int64 {
	h := onFS(t, files)
	defer func() { h.Must(h.Store.Close()) }()
	collected := drain(h, "collected")
	total := int64(len(collected))
	if total < max(promised.published, promised.delivered) {
		t.Fatalf("%d messages survived of %+v", total, promised)
	}
	for i, n := range collected {
		if n != int64(i+1) {
			t.Fatalf("message %d is in place %d", n, i+1)
		}
	}

	copies := map[int64]int{}
	for _, n := range drain(h, "worked") {
		if copies[n]++; n <= promised.settled || n > total {
			t.Fatalf("message %d is in the queue, with %d published and %+v", n, total, promised)
		}
	}
	for _, n := range drain(h, "worked.dead") {
		copies[n]++
	}
	for n := int64(1); n <= total; n++ {
		if mayBeAcked := n%7 != 0 && n <= promised.delivered; copies[n] > 1 || copies[n] == 0 && !mayBeAcked {
			t.Fatalf("there are %d copies of message %d after %+v", copies[n], n, promised)
		}
	}
	return total
}

// drain returns the numbers of a durable's messages, or none if it is absent.
func drain(h *storetest.Harness, name string) (numbers []int64) {
	status, err := h.Store.Get(h.Ctx, name)
	if err != nil {
		h.Refused(err, durable.ErrNotFound)
		return nil
	}
	r := h.Attach(name, "", 0)
	for range status.Backlog {
		d := r.Read()
		numbers = append(numbers, number(h, d))
		r.Ack([]uint64{d.Sequence})
	}
	return numbers
}

func number(h *storetest.Harness, d durable.Delivery) int64 {
	digits, _, _ := bytes.Cut(d.Message.Payload, []byte(" "))
	n, err := strconv.ParseInt(string(digits), 10, 64)
	h.Must(err)
	return n
}

// A smallDisk has a capacity, of which its files take their real size.
type smallDisk struct {
	vfs.FS
	capacity uint64
}

func (d smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	const dir = "/data/durables"
	names, err := d.List(dir)
	var used uint64
	for _, name := range names {
		if info, err := d.Stat(d.PathJoin(dir, name)); err == nil { // or it has just been removed
			used += uint64(info.Size())
		}
	}
	return vfs.DiskUsage{TotalBytes: d.capacity, UsedBytes: used, AvailBytes: d.capacity - min(used, d.capacity)}, err
}

// A logBook is a log that can be read while it is written.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}

func (l *logBook) options() durable.Options {
	return durable.Options{Logger: slog.New(slog.NewTextHandler(l, nil))}
}

// eventually polls, for what Pebble does in the background and announces to nobody.
func eventually(h *storetest.Harness, what string, happened func() bool) {
	h.Helper()
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for !happened() {
		select {
		case <-ticker.C:
		case <-h.Ctx.Done():
			h.Fatal("gave up waiting until ", what)
		}
	}
}

func TestAFullDiskRefusesPublishesUntilConsumersDrainIt(t *testing.T) {
	const floor = 64 << 20
	var log logBook
	disk := smallDisk{FS: vfs.NewMem(), capacity: floor + 128<<20}
	h := storetest.NewHarness(t, opener("/data", pebblestore.WithFS(disk), pebblestore.WithMinFreeBytes(floor)), log.options())
	h.Put(durable.Settings{Name: "d"})
	padding := noise(0, 512<<10)
	stored := 0
	publish := func() error {
		_, err := h.Append(storetest.Messages("d", fmt.Sprint(stored+1, " ", padding))).Outcome(0)
		if err == nil {
			stored++
		}
		return err
	}
	var err error
	for err == nil && stored < 1000 {
		err = publish()
	}
	h.Refused(err, durable.ErrFull, `"d"`, "disk", fmt.Sprint(floor))
	if log.count("disk is over 80% full") == 0 {
		t.Error("the log gave no warning")
	}

	numbers := drain(h, "d")
	if len(numbers) != stored || numbers[stored-1] != int64(stored) {
		t.Fatalf("drained %v of %d messages", numbers, stored)
	}
	eventually(h, "the space is free", func() bool {
		usage, err := disk.GetDiskUsage("")
		return err == nil && usage.UsedBytes < 70<<20
	})
	h.Must(publish())
}

func TestDurablesShareMessagesUntilTheLastIsDoneWithThem(t *testing.T) {
	const messages, size = 32, 512 << 10
	disk := smallDisk{FS: vfs.NewMem(), capacity: 1 << 40}
	h := onFS(t, disk)
	for _, name := range []string{"quick", "slow", "deleted"} {
		h.Put(durable.Settings{Name: name, Channels: []string{"c"}})
	}
	blobBytes := func() (total int64) {
		names, err := disk.List("/data/durables")
		h.Must(err)
		for _, name := range names {
			if info, err := disk.Stat("/data/durables/" + name); err == nil && strings.HasSuffix(name, ".blob") {
				total += info.Size()
			}
		}
		return total
	}
	for i := range messages {
		if h.Publish("c", fmt.Sprint(i+1, " ", noise(0, size))); i%(messages/2) == messages/2-1 {
			h.Reopen() // which moves the log's messages to blob files
		}
	}
	if stored := blobBytes(); stored < messages*size || stored > messages*size*5/4 {
		t.Fatalf("three durables took %d bytes for %d", stored, messages*size)
	}

	quick := drain(h, "quick")
	h.Must(h.Store.Delete(h.Ctx, "deleted"))
	h.Reopen()
	if slow := drain(h, "slow"); len(slow) != messages || !slices.Equal(slow, quick) {
		t.Fatalf("one durable got %v and another %v", quick, slow)
	}
	eventually(h, "the space is free", func() bool { return blobBytes() < messages*size/4 })
}

func TestTheLogWarnsOnceOfANearlyFullQueue(t *testing.T) {
	var log logBook
	h := inMemory(t, log.options())
	h.Put(durable.Settings{Name: "d", MaxBytes: 100})
	for _, step := range []struct{ bytes, warnings int }{{79, 0}, {1, 1}, {10, 1}} {
		h.Publish("d", strings.Repeat("x", step.bytes-len("d")))
		if got := log.count(`over 80% full" durable=d`); got != step.warnings {
			t.Fatalf("%d warnings at %d bytes, want %d", got, h.Status("d").BacklogBytes, step.warnings)
		}
	}
}

// onSync calls a function before each sync of a write-ahead log.
func onSync(files vfs.FS, call func() error) vfs.FS {
	return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if strings.HasSuffix(op.Path, ".log") && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) {
			return call()
		}
		return nil
	}))
}

func TestAFailedSyncIsNotAcknowledged(t *testing.T) {
	var failing atomic.Bool
	store, err := pebblestore.Open("/data", durable.Options{}, pebblestore.WithFS(onSync(vfs.NewMem(), func() error {
		if failing.Load() {
			return errorfs.ErrInjected
		}
		return nil
	})))
	h := inMemory(t, durable.Options{})
	h.Must(err)
	defer func(original durable.Store) { h.Store = original }(h.Store)
	h.Store = store
	h.Put(durable.Settings{Name: "d"})
	r := h.Attach("d", "", 0)

	failing.Store(true)
	h.Refused(store.Append(storetest.Messages("d", "1"), nil).Wait(h.Ctx), durable.ErrUnavailable, "injected")
	r.WantEnd(durable.ErrUnavailable)
	_, err = h.Append(storetest.Messages("d", "2")).Outcome(0)
	h.Refused(err, durable.ErrUnavailable)
	h.Refused(store.Close(), durable.ErrUnavailable)
}

func TestASlowDiskHoldsBackPublishersAndConsumers(t *testing.T) {
	var disk sync.RWMutex
	h := onFS(t, onSync(vfs.NewMem(), func() error {
		disk.RLock()
		defer disk.RUnlock()
		return nil
	}))
	h.Put(durable.Settings{Name: "d"})
	r := h.Attach("d", "", 0)

	const messages, bound = 24, 10 // of 1 MiB
	var publisher sync.WaitGroup
	defer publisher.Wait()
	disk.Lock()
	defer disk.Unlock()
	publisher.Go(func() {
		for range messages {
			h.Store.Append(storetest.Messages("d", strings.Repeat("x", 1<<20)), nil)
		}
	})
	eventually(h, "a group is full", func() bool { return h.Status("d").Backlog >= 4 })
	for range 10 {
		r.WantNothing()
	}
	if queued := h.Status("d").Backlog; queued > bound {
		t.Fatalf("%d MiB wait in memory", queued)
	}
}
