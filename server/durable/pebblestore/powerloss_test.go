package pebblestore_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/pubsub/pubsub/server/durable"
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
	for seed := range uint64(8) {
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
		h.Must(r.Detach(durable.Detached))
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
