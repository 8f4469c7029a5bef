package hub_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/hub"
)

const stallAfter = 500 * time.Millisecond

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// laggingReader returns a reader that is just past half of a 1 MiB buffer.
func laggingReader(t *testing.T, h *hub.Hub, name string) *reader {
	r := newReader(t, h, channel(name))
	publish(t, h.NewPublisher(), numbered(name, 0, 1, 520*kib)...)
	return r
}

// trickle keeps a reader of a 1 MiB buffer moving, but behind, until the function
// that it returns is called. Each take moves one small chunk.
func trickle(t *testing.T, h *hub.Hub, name string) (stop func()) {
	r := newReader(t, h, channel(name))
	for range 100 {
		publish(t, h.NewPublisher(), numbered(name, 0, 1, 4*kib)...)
	}
	publish(t, h.NewPublisher(), numbered(name, 0, 1, 520*kib)...)
	return r.readAtPace(1, 400*time.Millisecond)
}

func TestBurstSurvivesASlowerReader(t *testing.T) {
	for _, bufferBytes := range []int{16 * kib, mib} {
		t.Run(fmt.Sprint("buffer of ", bufferBytes), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := hub.New(hub.Options{BufferBytes: bufferBytes})
				r := newReader(t, h, channel("c"))
				finish := r.readAtPace(bufferBytes/8, time.Millisecond)
				count := 8 * bufferBytes / 128
				took := timed(func() {
					want(t, "receivers", publish(t, h.NewPublisher(), numbered("c", 0, count, 128)...), count)
				})
				finish()
				wantSequence(t, r.got, count)
				if took == 0 || h.Paced() != took {
					t.Errorf("the publish took %v and Paced is %v, want the same, above zero", took, h.Paced())
				}
			})
		})
	}
}

func TestBurstSurvivesAReaderThatMatchesManyTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patterns, count = 40, 100
		h := hub.New(hub.Options{BufferBytes: mib})
		r := newReader(t, h)
		for i := range patterns {
			subscribe(t, r.Subscriber, pattern(fmt.Sprintf("[c%d]", i)))
		}
		finish := r.readAtPace(256*kib, time.Millisecond)
		publish(t, h.NewPublisher(), numbered("c", 0, count, kib)...)
		finish()
		want(t, "events", len(r.got), patterns*count)
		wantSequence(t, slices.Compact(r.got), count)
	})
}

// yieldingEncoder lets other publishers run in the middle of a delivery, as they
// would on a machine with many cores.
type yieldingEncoder struct{ payloadEncoder }

func (e yieldingEncoder) AppendMessages(dst []byte, pattern string, messages []hub.Message) []byte {
	for range 100 {
		runtime.Gosched()
	}
	return e.payloadEncoder.AppendMessages(dst, pattern, messages)
}

func TestBurstFromManyPublishersOfLargeMessagesSurvives(t *testing.T) {
	for _, copies := range []int{1, 8} {
		synctest.Test(t, func(t *testing.T) {
			publishers := 100 / copies
			h := hub.New(hub.Options{})
			r := newReader(t, h, channel("c"))
			for i := 1; i < copies; i++ {
				subscribe(t, r.Subscriber, pattern(fmt.Sprintf("[c%d]", i)))
			}
			r.SetEncoder(yieldingEncoder{})
			finish := r.readAtPace(mib, 10*time.Millisecond)
			large := numbered("c", 0, 1, mib-kib)
			var all sync.WaitGroup
			for range publishers {
				all.Go(func() { publish(t, h.NewPublisher(), large...) })
			}
			all.Wait()
			finish()
			wantError(t, "the reader's end", r.err, errDone)
			want(t, "messages", len(r.got), publishers*copies)
		})
	}
}

func TestStalledReaderIsWaitedForOnlyOnceUntilItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{BufferBytes: mib})
		r := newReader(t, h, channel("c"))
		p := h.NewPublisher()
		time.Sleep(time.Hour) // having had nothing to read is not a stall
		publish(t, p, numbered("c", 0, 1, 8*kib)...)
		publish(t, p, numbered("c", 1, 1, 520*kib)...)

		want(t, "the first wait", timed(func() { publish(t, p, numbered("c", 2, 1, 8)...) }), stallAfter)
		want(t, "the second wait", timed(func() { publish(t, p, numbered("c", 3, 1, 8)...) }), 0)
		r.take(1)
		want(t, "the wait once it moved", timed(func() { publish(t, p, numbered("c", 4, 1, 8)...) }), stallAfter)
		r.drain()
		wantSequence(t, r.got, 5)
	})
}

func TestExcusedReaderIsWaitedForUntilItsGraceIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 4 * time.Second
		h := hub.New(hub.Options{BufferBytes: mib, SlowGrace: grace})
		done := laggingReader(t, h, "c").Excuse()
		defer done()
		time.Sleep(2 * stallAfter)
		want(t, "the wait", timed(func() { publish(t, h.NewPublisher(), text("c", "")) }), grace)
	})
}

func TestSubscriberCausesNoMoreThanItsGraceInAnyMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 2 * time.Second
		h := hub.New(hub.Options{BufferBytes: mib, SlowGrace: grace})
		stop := trickle(t, h, "c")
		defer stop()

		// Each publisher is new, so only the subscriber's grace can end a wait.
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				want(t, "a shared wait", timed(func() { publish(t, h.NewPublisher(), numbered("c", 0, 1, 8)...) }), grace)
			})
		}
		all.Wait()
		want(t, "a later wait", timed(func() { publish(t, h.NewPublisher(), numbered("c", 0, 1, 8)...) }), 0)
	})
}

func TestSubscribersGraceComesBackAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 300 * time.Millisecond
		h := hub.New(hub.Options{BufferBytes: mib, SlowGrace: grace})
		r := newReader(t, h, channel("c"))
		waitAfter := func(pause time.Duration) time.Duration {
			time.Sleep(pause)
			r.drain()
			publish(t, h.NewPublisher(), numbered("c", 0, 1, 520*kib)...)
			return timed(func() { publish(t, h.NewPublisher(), numbered("c", 0, 1, 8)...) })
		}
		want(t, "the first wait", waitAfter(4*time.Second), grace)
		want(t, "the wait 59 s later", waitAfter(59*time.Second), 0)
		want(t, "the wait 66 s later", waitAfter(7*time.Second), grace)
	})
}

func TestPublisherSuffersNoMoreThanItsGraceInAnyMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 1200 * time.Millisecond
		h := hub.New(hub.Options{BufferBytes: mib, SlowGrace: grace})
		p := h.NewPublisher()
		// Each subscriber is new, so only the publisher's grace can shorten a wait.
		wait := func(p *hub.Publisher) time.Duration {
			defer laggingReader(t, h, "c").Close(errDone)
			return timed(func() { publish(t, p, text("c", "")) })
		}
		for i, expected := range []time.Duration{stallAfter, stallAfter, grace - 2*stallAfter, 0} {
			want(t, fmt.Sprint("wait ", i), wait(p), expected)
		}
		want(t, "another publisher's wait", wait(h.NewPublisher()), stallAfter)
		time.Sleep(58 * time.Second)
		want(t, "the wait within the minute", wait(p), 0)
		time.Sleep(7 * time.Second)
		want(t, "the wait after the minute", wait(p), stallAfter)
	})
}

func TestNegativeGraceTurnsPacingOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{BufferBytes: mib, SlowGrace: -1})
		laggingReader(t, h, "c")
		want(t, "the wait", timed(func() { publish(t, h.NewPublisher(), text("c", "")) }), 0)
	})
}

func TestPacingHoldsNoLockAndDelaysNoOtherChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{BufferBytes: mib})
		slow := laggingReader(t, h, "c")
		other := newListener(t, h, pattern("other*"))
		p := h.NewPublisher()
		receivers := make(chan int, 1)
		go func() { receivers <- publish(t, p, text("other", "before"), text("c", "paced")) }()
		synctest.Wait()
		want(t, "finished publishes", len(receivers), 0)

		took := timed(func() {
			wantEvents(t, waiting(t, other), "other*>other before")
			late := newListener(t, h, channel("c"), pattern("c*"))
			want(t, "receivers elsewhere", publish(t, p, text("other", "during")), 1)
			slow.Close(errDone)
			want(t, "receivers of the paced batch", <-receivers, 3)
			wantEvents(t, waiting(t, late), ">c paced", "c*>c paced")
		})
		want(t, "the time for all that", took, 0)
	})
}

func TestCancelledPublisherStopsWaitingWithAPrefixPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{BufferBytes: mib})
		r := newReader(t, h, channel("c"))
		ctx, cancel := context.WithTimeout(t.Context(), stallAfter/2)
		defer cancel()
		receivers := make([]int32, 4)
		err := h.NewPublisher().PublishBatch(ctx, numbered("c", 0, 4, 300*kib), receivers)
		wantError(t, "PublishBatch", err, context.DeadlineExceeded)
		want(t, "receivers", [4]int32(receivers), [4]int32{1, 1, 0, 0})
		r.drain()
		wantSequence(t, r.got, 2)
	})
}

func TestFloodOfOwnEventsIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 1000
		h := hub.New(hub.Options{BufferBytes: 64 * kib})
		r := newReader(t, h)
		finish := r.readAtPace(8*kib, time.Millisecond)
		for _, m := range numbered("", 0, count, kib) {
			r.Write(m.Payload)
		}
		finish()
		wantSequence(t, r.got, count)
	})
}
