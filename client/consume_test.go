package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/servertest"
)

func withDurables(c *server.Config) {
	c.OpenStore = func(o durable.Options) (durable.Store, error) { return pebblestore.InMemory(o), nil }
}

var (
	jobs       = client.Durable{Name: "jobs"}
	errHandler = errors.New("the handler failed")
)

// fillJobs creates the durable jobs with d's settings, and stores payloads in it.
func fillJobs(tb testing.TB, c *client.Client, d client.Durable, payloads ...string) {
	tb.Helper()
	d.Name, d.Channels = jobs.Name, []string{"a"}
	_, err := c.PutDurable(tb.Context(), d)
	check(tb, err)
	for _, payload := range payloads {
		receipt, err := c.PublishMessage(tb.Context(), client.Message{Channel: "a", Payload: []byte(payload)})
		if err != nil || receipt != (client.Receipt{Stored: 1}) {
			tb.Fatalf("got %+v, %v; want the message stored once", receipt, err)
		}
	}
}

func wantBacklog(t *testing.T, c *client.Client, name string, want int64) {
	t.Helper()
	if listed, err := c.Durables(t.Context(), name); err != nil || len(listed) != 1 || listed[0].Backlog != want {
		t.Fatalf("got %+v, %v; want a backlog of %d", listed, err, want)
	}
}

// A worker is a running Consume whose handler returns what the test tells it to.
type worker struct {
	t        *testing.T
	messages chan client.Message
	verdicts chan error
	stop     context.CancelFunc
	ended    chan error
}

func startWorker(t *testing.T, c *client.Client, d client.Durable, opts ...client.ConsumeOption) *worker {
	ctx, stop := context.WithCancel(t.Context())
	w := &worker{t, make(chan client.Message, 100), make(chan error), stop, make(chan error, 1)}
	go func() {
		defer close(w.ended)
		w.ended <- c.Consume(ctx, d, func(ctx context.Context, m client.Message) error {
			w.messages <- m
			select {
			case verdict := <-w.verdicts:
				return verdict
			case <-ctx.Done():
				return ctx.Err()
			}
		}, opts...)
	}()
	t.Cleanup(func() { <-w.ended }) //nolint:errcheck // a test that cares has taken the error
	return w
}

func (w *worker) gets(payload string, attempt int) *worker {
	w.t.Helper()
	select {
	case m := <-w.messages:
		if string(m.Payload) != payload || m.Attempt != attempt {
			w.t.Fatalf("got %q, attempt %d; want %q, attempt %d", m.Payload, m.Attempt, payload, attempt)
		}
	case err := <-w.ended:
		w.t.Fatalf("Consume returned %v; want %q", err, payload)
	}
	return w
}

func (w *worker) returns(verdict error) { w.verdicts <- verdict }

func (w *worker) detach() {
	w.t.Helper()
	w.stop()
	wantError(w.t, <-w.ended, context.Canceled)
}

// inBubble runs test with a server that has durables, on synctest's clock.
func inBubble(t *testing.T, test func(*testing.T, *servertest.Server)) {
	synctest.Test(t, func(t *testing.T) { test(t, servertest.New(t, withDurables)) })
}

func TestAfterABreakUnacknowledgedMessagesComeFirst(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c, way := s.Client(), &link{dial: s.Dial}
		fillJobs(t, c, jobs, "1", "2", "3")
		var attaches atomic.Int32
		w := startWorker(t, way.client(t), jobs, client.OnAttach(func(client.DurableStatus) { attaches.Add(1) }))
		w.gets("1", 1).returns(nil)
		w.gets("2", 1)
		synctest.Wait() // the ack needs no timer, and does not wait for the next handler
		way.cut(nil)
		fillJobs(t, c, jobs, "4")
		way.cut(s.Dial)
		w.gets("2", 2).returns(nil)
		w.gets("3", 2).returns(nil)
		w.gets("4", 1).returns(nil)
		w.detach()
		wantBacklog(t, c, "jobs", 0)
		if attaches.Load() != 2 {
			t.Errorf("told of %d attaches, want 2", attaches.Load())
		}
	})
}

func TestAnErrorRetriesAMessageUntilItIsADeadLetter(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c := s.Client()
		fillJobs(t, c, client.Durable{MaxFailures: 2}, "bad", "good")
		w := startWorker(t, c, jobs)
		w.gets("bad", 1).returns(errHandler)
		w.gets("good", 1).returns(nil)
		w.gets("bad", 2).returns(errHandler)
		synctest.Wait()
		w.detach()
		startWorker(t, c, client.Durable{Name: "jobs.dead"}).gets("bad", 1).detach()
	})
}

func TestStoppingSavesAcksAndBlamesNoMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c := s.Client()
		fillJobs(t, c, client.Durable{MaxFailures: 1}, "1", "2", "3")
		ctx, stop := context.WithCancel(t.Context())
		wantError(t, c.Consume(ctx, jobs, func(context.Context, client.Message) error { stop(); return nil }), context.Canceled)
		wantBacklog(t, c, "jobs", 2)
		startWorker(t, c, jobs).gets("2", 2).detach() // its handler returns the context's error
		wantBacklog(t, c, "jobs", 2)
	})
}

func TestADetachThatIsNotConfirmedIsAnError(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		fillJobs(t, s.Client(), jobs, "1")
		way := &link{dial: s.Dial}
		ctx, stop := context.WithCancel(t.Context())
		err := way.client(t).Consume(ctx, jobs, func(context.Context, client.Message) error {
			stop()
			way.cut(nil)
			return nil
		})
		wantReason(t, err, client.ReasonUnavailable)
	})
}

func TestAPanicAcknowledgesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c := s.Client()
		fillJobs(t, c, jobs, "1")
		defer func() {
			if got := recover(); got != "boom" {
				t.Errorf("recovered %v", got)
			}
			startWorker(t, c, jobs).gets("1", 2).detach()
		}()
		t.Error(c.Consume(t.Context(), jobs, func(context.Context, client.Message) error { panic("boom") }))
	})
}

func TestNothingIsAcknowledgedUnlessItIsFlushed(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c := s.Client()
		fillJobs(t, c, jobs, "1", "2")
		flushes := make(chan error)
		w := startWorker(t, c, jobs, client.WithFlush(func() error { return <-flushes }))
		w.gets("1", 1).returns(nil)
		synctest.Wait()
		wantBacklog(t, c, "jobs", 2)
		flushes <- nil
		w.gets("2", 1).returns(nil)
		flushes <- errHandler
		wantError(t, <-w.ended, errHandler)
		wantBacklog(t, c, "jobs", 1)
	})
}

func TestFinalReasonsEndAConsumer(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c, way := s.Client(), &link{dial: s.Dial}
		wantReason(t, <-startWorker(t, c, jobs).ended, client.ReasonNotFound)
		fillJobs(t, c, jobs, "1", "2")
		wantReason(t, <-startWorker(t, c, client.Durable{Name: "jobs", Channels: []string{"b"}}).ended, client.ReasonConflict)

		old := startWorker(t, c, jobs, client.WithConsumerName("only")).gets("1", 1)
		successor := startWorker(t, way.client(t), client.Durable{Name: "jobs", Channels: []string{"a"}}, client.WithConsumerName("only")).gets("1", 2)
		wantReason(t, <-old.ended, client.ReasonReplaced)
		if len(old.messages) > 0 {
			t.Error("the replaced consumer went on to a message that is its successor's")
		}

		way.cut(nil)
		check(t, c.DeleteDurable(t.Context(), "jobs"))
		way.cut(s.Dial)
		wantReason(t, <-successor.ended, client.ReasonNotFound)

		fillJobs(t, c, jobs, "3")
		w := startWorker(t, c, jobs).gets("3", 1)
		check(t, c.Close())
		wantError(t, <-w.ended, client.ErrClosed)
	})
}

func TestAConsumerCanBeStoppedBetweenConnections(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		fillJobs(t, s.Client(), jobs, "1")
		way := &link{dial: s.Dial}
		w := startWorker(t, way.client(t), jobs).gets("1", 1)
		way.cut(nil)
		time.Sleep(time.Minute)
		w.detach()
	})
}

func TestConcurrencyAndTheWindowAreLimits(t *testing.T) {
	for want, opts := range map[int][]client.ConsumeOption{
		1: nil,
		2: {client.WithConcurrency(4), client.WithWindow(2)},
		4: {client.WithConcurrency(4)},
	} {
		inBubble(t, func(t *testing.T, s *servertest.Server) {
			c := s.Client()
			fillJobs(t, c, jobs, strings.Split("123456", "")...)
			w := startWorker(t, c, jobs, opts...)
			synctest.Wait()
			if len(w.messages) != want {
				t.Errorf("%d handlers are running, want %d", len(w.messages), want)
			}
			for range 6 {
				w.returns(nil)
			}
			w.detach()
			wantBacklog(t, c, "jobs", 0)
		})
	}
}

func TestMessagesDoNotTimeOutWaitingTheirTurn(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c, payloads := s.Client(), strings.Split("123456", "")
		fillJobs(t, c, client.Durable{AckTimeout: 3 * time.Second, MaxFailures: 1}, payloads...)
		w := startWorker(t, c, jobs) // by name alone, so it learns of the timeout by attaching
		for _, payload := range payloads {
			w.gets(payload, 1)
			time.Sleep(2 * time.Second)
			w.returns(nil)
		}
		w.detach()
		if listed, err := c.Durables(t.Context(), "*.dead"); err != nil || len(listed) > 0 {
			t.Errorf("dead letters: %+v, %v", listed, err)
		}
	})
}

func TestAConsumerIsToldOfDroppedMessages(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c := s.Client()
		fillJobs(t, c, client.Durable{MaxBytes: 10_000, DropOldest: true})
		check(t, flood(t.Context(), c, "a", 100, 1000))
		var dropped atomic.Int64
		w := startWorker(t, c, jobs, client.OnDropped(func(count int64) { dropped.Add(count) }))
		if first := number(<-w.messages); first == 0 || int64(first) != dropped.Load() {
			t.Errorf("the first message is number %d, after being told of %d dropped", first, dropped.Load())
		}
		w.detach()
	})
}

// consumeNumbers consumes what flood has published, and checks its order.
func consumeNumbers(tb testing.TB, c *client.Client, count int) {
	ctx, stop := context.WithCancel(tb.Context())
	defer stop()
	var handled int
	var last uint64
	err := c.Consume(ctx, jobs, func(_ context.Context, m client.Message) error {
		if number(m) != handled || m.Sequence <= last {
			tb.Fatalf("got message %d with sequence %d; want message %d, after sequence %d", number(m), m.Sequence, handled, last)
		}
		if handled, last = handled+1, m.Sequence; handled == count {
			stop()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		tb.Fatal(err)
	}
}

func TestABacklogOfManyWindowsArrivesOnceAndInOrder(t *testing.T) {
	c := servertest.New(t, withDurables).Client()
	fillJobs(t, c, jobs)
	check(t, flood(t.Context(), c, "a", 50_000, 8))
	consumeNumbers(t, c, 50_000)
	wantBacklog(t, c, "jobs", 0)
}

func TestDurablesAreListedWholeWithTheirSettings(t *testing.T) {
	c := servertest.New(t, withDurables).Client()
	var want []client.DurableStatus
	for i := range 300 { // more than a page holds
		d := client.Durable{
			Name: fmt.Sprintf("%01000d", i), Channels: []string{"a"}, Patterns: []string{"b*"},
			MaxBytes: 5000, DropOldest: true, MaxFailures: 3, AckTimeout: time.Minute,
		}
		_, err := c.PutDurable(t.Context(), d)
		check(t, err)
		want = append(want, client.DurableStatus{Durable: d})
	}
	got, err := c.Durables(t.Context(), "")
	if err != nil || !slices.EqualFunc(got, want, func(a, b client.DurableStatus) bool { return fmt.Sprint(a) == fmt.Sprint(b) }) {
		t.Errorf("listed %d durables (%v), which are not the %d that were put", len(got), err, len(want))
	}
	wantReason(t, c.DeleteDurable(t.Context(), "absent"), client.ReasonNotFound)
}

func TestBadSettingsAreRefusedAsInvalid(t *testing.T) {
	c := servertest.New(t, withDurables).Client()
	for _, d := range []client.Durable{
		{},
		{Name: "\xff"},
		{Name: "a", Channels: []string{"\xff"}},
		{Name: "a", Patterns: []string{""}},
		{Name: "a", Channels: []string{"a"}, MaxFailures: -1},
		{Name: "a", Channels: []string{"a"}, AckTimeout: -1},
	} {
		_, err := c.PutDurable(t.Context(), d)
		wantReason(t, err, client.ReasonInvalid)
		wantReason(t, <-startWorker(t, c, d).ended, client.ReasonInvalid)
	}
	for _, opt := range []client.ConsumeOption{client.WithConcurrency(0), client.WithWindow(-1), client.WithWindow(1 << 20), client.WithConsumerName("")} {
		wantReason(t, <-startWorker(t, c, jobs, opt).ended, client.ReasonInvalid)
	}
}
