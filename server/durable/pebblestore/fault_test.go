package pebblestore_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

// A smallDisk has a capacity, of which its files take their real size.
type smallDisk struct {
	vfs.FS
	capacity uint64
}

func (d smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	used := uint64(fileBytes(d, ""))
	return vfs.DiskUsage{TotalBytes: d.capacity, UsedBytes: used, AvailBytes: d.capacity - min(used, d.capacity)}, nil
}

// fileBytes sums the database's files with that suffix, as they come and go.
func fileBytes(files vfs.FS, suffix string) (total int64) {
	const dir = "/data/durables/"
	names, _ := files.List(dir) // none, before the first durable
	for _, name := range names {
		if info, err := files.Stat(dir + name); err == nil && strings.HasSuffix(name, suffix) {
			total += info.Size()
		}
	}
	return total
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
	const floor = pebblestore.MinFreeBytes
	disk := smallDisk{FS: vfs.NewMem(), capacity: floor + 160<<20}
	h := onFS(t, disk)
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

	numbers := drain(h, "d")
	if len(numbers) != stored || numbers[stored-1] != int64(stored) {
		t.Fatalf("drained %v of %d messages", numbers, stored)
	}
	eventually(h, "the space is free", func() bool { return fileBytes(disk, ".blob") < 8<<20 && publish() == nil })
}

func TestDurablesShareMessagesUntilTheLastIsDoneWithThem(t *testing.T) {
	const messages, size = 32, 512 << 10
	disk := vfs.NewMem()
	h := onFS(t, disk)
	for _, name := range []string{"quick", "slow", "deleted"} {
		h.Put(durable.Settings{Name: name, Channels: []string{"c"}})
	}
	for i := range messages {
		if h.Publish("c", fmt.Sprint(i+1, " ", noise(0, size))); i%(messages/2) == messages/2-1 {
			h.Reopen() // which moves the log's messages to blob files
		}
	}
	if stored := fileBytes(disk, ".blob"); stored < messages*size || stored > messages*size*5/4 {
		t.Fatalf("three durables took %d bytes for %d", stored, messages*size)
	}

	quick := drain(h, "quick")
	h.Must(h.Store.Delete(h.Ctx, "deleted"))
	h.Reopen()
	if slow := drain(h, "slow"); len(slow) != messages || !slices.Equal(slow, quick) {
		t.Fatalf("one durable got %v and another %v", quick, slow)
	}
	eventually(h, "the space is free", func() bool { return fileBytes(disk, ".blob") < messages*size/4 })
}

func TestTheLogWarnsOnceOfANearlyFullDisk(t *testing.T) {
	var log logBook
	files := vfs.NewMem()
	leave := func(percent uint64) {
		const floor = pebblestore.MinFreeBytes
		files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: floor + 100<<20, AvailBytes: floor + percent<<20})
	}
	leave(100)
	h := storetest.NewHarness(t, opener("/data", pebblestore.WithFS(files)), log.options())
	h.Put(durable.Settings{Name: "d"})
	for _, step := range []struct{ percent, warnings int }{{21, 0}, {20, 1}, {10, 1}} {
		leave(uint64(step.percent))
		h.Publish("d", "1")
		if got := log.count("disk is over 80% full"); got != step.warnings {
			t.Fatalf("%d warnings with %d%% free, want %d", got, step.percent, step.warnings)
		}
	}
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

// doomed returns a harness around a store that will fail, and that the test must close.
func doomed(t *testing.T, files vfs.FS) *storetest.Harness {
	h := *inMemory(t, durable.Options{})
	var err error
	h.Store, err = pebblestore.Open("/data", durable.Options{}, pebblestore.WithFS(files))
	h.Must(err)
	return &h
}

// withBadSyncs returns a doomed store whose log cannot be synced while failing is set.
func withBadSyncs(t *testing.T) (h *storetest.Harness, failing *atomic.Bool) {
	failing = new(atomic.Bool)
	return doomed(t, onSync(vfs.NewMem(), func() error {
		if failing.Load() {
			return errorfs.ErrInjected
		}
		return nil
	})), failing
}

func TestAFailedSyncIsNotAcknowledged(t *testing.T) {
	h, failing := withBadSyncs(t)
	h.Put(durable.Settings{Name: "d"})
	r := h.Attach("d", "", 0)

	failing.Store(true)
	h.Refused(h.Store.Append(storetest.Messages("d", "1"), nil).Wait(h.Ctx), durable.ErrUnavailable, "injected")
	r.WantEnd(durable.ErrUnavailable)
	_, err := h.Append(storetest.Messages("d", "2")).Outcome(0)
	h.Refused(err, durable.ErrUnavailable)
	h.Refused(h.Store.Close(), durable.ErrUnavailable)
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

func TestAGroupWrittenBehindOneThatFailsIsNotAcknowledged(t *testing.T) {
	const size = 300 << 10
	for name, kind := range map[string]errorfs.OpKind{"write": errorfs.OpFileWrite, "sync": errorfs.OpFileSyncData} {
		t.Run(name, func(t *testing.T) {
			var failing atomic.Bool
			reached, proceed := make(chan struct{}), make(chan struct{})
			files := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind == kind && strings.HasSuffix(op.Path, ".log") && failing.CompareAndSwap(true, false) {
					close(reached)
					<-proceed
					return errorfs.ErrInjected
				}
				return nil
			}))
			h := doomed(t, files)
			h.Put(durable.Settings{Name: "d"})
			// This grows the memtable until the rest fits: Pebble panics if it must replace a failed log.
			h.Publish("d", noise(0, 5<<20))
			r := h.Attach("d", "", 0)
			r.Read()

			failing.Store(true)
			commits := []durable.Commit{h.Store.Append(storetest.Messages("d", noise(1, 4*size)), nil)}
			<-reached
			for range 3 {
				commits = append(commits, h.Store.Append(storetest.Messages("d", noise(2, size)), nil))
				r.WantNothing()
			}
			close(proceed)
			for _, commit := range commits {
				h.Refused(commit.Wait(h.Ctx), durable.ErrUnavailable, "injected")
			}
			r.WantEnd(durable.ErrUnavailable)
			h.Refused(h.Store.Close(), durable.ErrUnavailable)
		})
	}
}

func TestAFailedStoreLeavesItsLogAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, failing := withBadSyncs(t)
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", noise(0, 5<<20))

		failing.Store(true)
		h.Refused(h.Store.Delete(h.Ctx, "d"), durable.ErrUnavailable, "injected")
		// Reclaiming the space would have Pebble replace the log, and end the process.
		time.Sleep(time.Minute)
		h.Refused(h.Store.Close(), durable.ErrUnavailable, "injected")
	})
}

func TestEachOfTwoGroupsWaitsForItsOwnSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holding atomic.Bool
		proceed := make(chan struct{})
		files := vfs.NewCrashableMem()
		h := onFS(t, onSync(files, func() error {
			if holding.Load() {
				<-proceed
			}
			return nil
		}))
		defer close(proceed)
		h.Put(durable.Settings{Name: "d"})
		h.Put(durable.Settings{Name: "filler"})
		h.Publish("filler", noise(0, 2<<20)) // so that the rest fits in one log
		r := h.Attach("d", "", 0)
		appendHeld := func(payload string) durable.Commit {
			defer synctest.Wait()
			return h.Store.Append(storetest.Messages("d", payload), nil)
		}
		wantWaiting := func(commit durable.Commit) {
			ctx, cancel := context.WithTimeout(h.Ctx, time.Millisecond)
			defer cancel()
			h.Refused(commit.Wait(ctx), context.DeadlineExceeded)
			r.WantNothing()
		}

		holding.Store(true)
		first, second := appendHeld("1"), appendHeld("2 "+noise(2, 300<<10))
		wantWaiting(first)
		proceed <- struct{}{}
		h.Must(first.Wait(h.Ctx))
		r.Want("1")
		wantWaiting(second)
		proceed <- struct{}{}
		h.Must(second.Wait(h.Ctx))

		survivors := drain(onFS(t, files.CrashClone(vfs.CrashCloneCfg{})), "d")
		if !slices.Equal(survivors, []int64{1, 2}) {
			t.Fatalf("%v survived a power cut", survivors)
		}
	})
}
