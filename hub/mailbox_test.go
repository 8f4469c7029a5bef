package hub_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/hub"
)

func TestSlowSubscriberIsCutAfterAGapFreePrefix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{BufferBytes: mib})
		stalled := newReader(t, h, channel("c"), pattern("unused*"))
		healthy := newReader(t, h, channel("c"))
		finish := healthy.readAtPace(mib, 0)
		p := h.NewPublisher()

		publish(t, p, numbered("c", 0, 10, kib)...)
		stalled.drain()
		want(t, "receivers while the buffer holds", publish(t, p, numbered("c", 10, 1024, kib)...), 2*1024)
		want(t, "receivers past the buffer", publish(t, p, numbered("c", 1034, 1, 8)...), 1)
		want(t, "receivers after the cut", publish(t, p, numbered("c", 1035, 1, 8)...), 1)
		finish()

		wantSequence(t, healthy.got, 1036)
		wantError(t, "the context's cause", context.Cause(stalled.Context()), hub.ErrSlowConsumer)
		want(t, "CountPatterns", h.CountPatterns(), 0)
		want(t, "Buffered", h.Buffered(), 0)
		stalled.drain()
		wantSequence(t, stalled.got, 10)
		wantError(t, "Take", stalled.err, hub.ErrSlowConsumer)
		wantMention(t, stalled.err, mib)
	})
}

func wantMention(t *testing.T, err error, limit int) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), fmt.Sprint(" ", limit, " ")) {
		t.Errorf("%q does not name the limit %d", err, limit)
	}
}

func TestSharedBytesCountOnceInTheTotalAndInFullForEachSubscriber(t *testing.T) {
	h := hub.New(hub.Options{TotalBufferBytes: mib, SlowGrace: -1})
	var readers []*reader
	for range 20 {
		readers = append(readers, newReader(t, h, channel("c")))
	}
	publish(t, h.NewPublisher(), numbered("c", 0, 5, 100*kib)...)
	for _, r := range readers {
		if got := h.Buffered(); got < 500*kib || got > 625*kib {
			t.Errorf("Buffered = %d, want 500 KiB and at most a quarter more", got)
		}
		want(t, "Backlog", r.Backlog(), 500*kib)
		r.drain()
		wantSequence(t, r.got, 5)
	}
	want(t, "Buffered", h.Buffered(), 0)
}

func TestPastTheTotalTheFurthestBehindIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{TotalBufferBytes: mib, SlowGrace: -1})
		near, far := newReader(t, h, channel("near")), newReader(t, h, channel("far"))
		p := h.NewPublisher()
		publish(t, p, numbered("far", 0, 6, 100*kib)...)
		publish(t, p, numbered("near", 0, 5, 100*kib)...)

		far.drain()
		wantError(t, "the furthest behind", far.err, hub.ErrSlowConsumer)
		wantMention(t, far.err, mib)
		near.drain()
		wantSequence(t, near.got, 5)
		want(t, "Buffered", h.Buffered(), 0)
	})
}

func TestPastTheTotalAStalledSubscriberIsCutBeforeOneThatMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{TotalBufferBytes: mib, SlowGrace: -1})
		stalled, moving := newReader(t, h, channel("stalled")), newReader(t, h, channel("moving"))
		p := h.NewPublisher()
		publish(t, p, numbered("stalled", 0, 4, 100*kib)...)
		stalled.take(1)
		time.Sleep(time.Second)
		publish(t, p, numbered("moving", 0, 7, 100*kib)...)

		wantError(t, "the stalled one", context.Cause(stalled.Context()), hub.ErrSlowConsumer)
		moving.drain()
		wantSequence(t, moving.got, 7)
	})
}

func TestTakeKeepsToItsLimitButGivesAtLeastOneChunk(t *testing.T) {
	h := hub.New(hub.Options{})
	r := newReader(t, h, channel("c"))
	publish(t, h.NewPublisher(), numbered("c", 0, 4, 100*kib)...)
	r.take(1)
	wantSequence(t, r.got, 1)
	r.take(299 * kib)
	wantSequence(t, r.got, 3)
}

func TestHeldChunksSurviveTheReuseOfOthers(t *testing.T) {
	const rounds = 300
	h := hub.New(hub.Options{})
	holder := newReader(t, h, channel("c"))
	var all sync.WaitGroup
	var hasty []*reader
	for range 3 {
		r := newReader(t, h, channel("c"))
		hasty = append(hasty, r)
		all.Go(func() {
			for r.drain(); r.err == nil; r.drain() {
				<-r.Ready()
			}
		})
	}

	var held []*hub.Chunk
	p := h.NewPublisher()
	for round := range rounds {
		quitter := newReader(t, h, channel("c"))
		batch := numbered("c", 3*round, 3, 8<<(round%12))
		publish(t, p, batch...)
		for _, m := range batch {
			clear(m.Payload) // the hub only borrowed it
		}
		all.Go(func() { quitter.Close(errDone) })
		if round%3 == 2 {
			held, _ = holder.Take(held, math.MaxInt)
		}
	}
	for _, r := range hasty {
		r.Finish(errDone)
	}
	holder.Close(errDone)
	all.Wait()

	for _, c := range held {
		holder.got = append(holder.got, numbers(t, c.Bytes())...)
		c.Release()
	}
	for _, r := range append(hasty, holder) {
		wantSequence(t, r.got, 3*rounds)
	}
	want(t, "Buffered", h.Buffered(), 0)
}

type countingEncoder struct {
	payloadEncoder
	encoded *atomic.Int64
}

func (e countingEncoder) AppendMessages(dst []byte, pattern string, messages []hub.Message) []byte {
	e.encoded.Add(int64(len(messages)))
	return e.payloadEncoder.AppendMessages(dst, pattern, messages)
}

func TestMessageIsEncodedOnceForEachEncoder(t *testing.T) {
	for _, size := range []int{8, 8 * kib} {
		h := hub.New(hub.Options{})
		var encoded [2]atomic.Int64
		var readers []*reader
		for i := range 10 {
			readers = append(readers, newReader(t, h, channel("c")))
			readers[i].SetEncoder(countingEncoder{encoded: &encoded[i%2]})
		}
		publish(t, h.NewPublisher(), numbered("c", 0, 3, size)...)
		want(t, "messages encoded", [2]int64{encoded[0].Load(), encoded[1].Load()}, [2]int64{3, 3})
		for _, r := range readers {
			r.drain()
			wantSequence(t, r.got, 3)
		}
	}
}

func TestNamesWithNoSubscriberHoldNoMemory(t *testing.T) {
	heap := func() int64 {
		runtime.GC()
		runtime.GC() // pools let go in the second cycle
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	h := hub.New(hub.Options{})
	// One of everything stays, so that no table can simply be dropped.
	stayer := newReader(t, h, channel("crowd"), pattern("stays*"), inGroup("stays", channel("jobs")))
	before := heap()

	var leavers []*hub.Subscriber
	for i := range 10_000 {
		name := fmt.Sprint("name.", i)
		s := h.NewSubscriber(payloadEncoder{})
		leavers = append(leavers, s)
		subscribe(t, s, channel("crowd"), inGroup(name, channel("jobs")))
		subscribe(t, stayer.Subscriber, channel(name), pattern(name+".*"))
		publish(t, h.NewPublisher(), text("unheard."+name, ""))
	}
	for i, s := range leavers {
		s.Close(errDone)
		stayer.Unsubscribe(hub.Channel, fmt.Sprint("name.", i))
		stayer.Unsubscribe(hub.Pattern, fmt.Sprint("name.", i, ".*"))
	}
	if grown := heap() - before; grown > 64*kib {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	want(t, "Count", stayer.Count(), 3)
}
