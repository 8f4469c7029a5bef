package client_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server/servertest"
)

var errDone = errors.New("the test has seen enough")

func stop(context.Context, client.Message) error { return errDone }

// serve starts Serve, waits for its subscriptions, and returns its result to come.
func serve(t *testing.T, c *client.Client, mux *client.Mux) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- c.Serve(t.Context(), mux) }()
	check(t, mux.Sync(t.Context()))
	return result
}

func TestEachMessageGoesToTheHandlerOfItsTopic(t *testing.T) {
	c := servertest.New(t).Client()
	var mux client.Mux
	var calls []string
	record := func(name string) client.Handler {
		return func(_ context.Context, m client.Message) error {
			calls = append(calls, name+":"+m.Channel)
			return nil
		}
	}
	mux.Handle(client.Channel("a*"), record("replaced"))
	mux.Handle(client.Channel("a*"), record("channel"))
	mux.Handle(client.Pattern("a*"), record("pattern"))
	result := serve(t, c, &mux)
	if err := c.Serve(t.Context(), &mux); err == nil {
		t.Error("a second Serve was let in")
	}

	publish(t, c, "a*", "", 2)
	publish(t, c, "ab", "", 1)
	mux.Handle(client.Channel("stop"), stop)
	check(t, mux.Sync(t.Context()))
	publish(t, c, "stop", "", 1)
	wantError(t, <-result, errDone)
	wantError(t, mux.Sync(t.Context()), errDone)
	if got, want := strings.Join(calls, " "), "channel:a* pattern:a* pattern:ab"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAHandlerUnsubscribesItsOwnChannelUnderAFlood(t *testing.T) {
	server := servertest.New(t)
	c := server.Client()
	var mux client.Mux
	calls, waiting := 0, make(chan struct{})
	mux.Handle(client.Channel("stop"), stop)
	mux.Handle(client.Channel("flood"), func(ctx context.Context, _ client.Message) error {
		calls++
		<-waiting
		mux.Remove(client.Channel("flood"))
		if err := mux.Sync(ctx); err != nil {
			return err
		}
		if receivers, err := c.Publish(ctx, "flood", nil); receivers != 0 {
			t.Errorf("got %d receivers, %v; want 0", receivers, err)
		}
		_, err := c.Publish(ctx, "stop", nil)
		return err
	})
	result := serve(t, c, &mux)

	publisher := server.Client()
	check(t, flood(t.Context(), publisher, "flood", 30_000, 128))
	var flooding sync.WaitGroup
	defer flooding.Wait()
	flooding.Go(func() {
		if err := flood(t.Context(), publisher, "flood", 100_000, 128); err != nil {
			t.Error(err)
		}
	})
	close(waiting)
	wantError(t, <-result, errDone)
	if calls != 1 {
		t.Errorf("the handler ran %d times, want once", calls)
	}
}

func TestABlockedHandlerLosesNothingUnannounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t)
		publisher := server.Client()
		var mux client.Mux
		const count = 3000 // of 16 KiB: more than the server holds for a subscriber
		seen, gaps, blocked := 0, 0, make(chan struct{})
		mux.Handle(client.Channel("stop"), stop)
		mux.Handle(client.Channel("a"), func(_ context.Context, m client.Message) error {
			<-blocked
			if number(m) != seen || gaps > 0 {
				t.Errorf("got message %d after %d messages and %d gaps", number(m), seen, gaps)
			}
			seen++
			return nil
		})
		mux.HandleGap(func(ctx context.Context, gap error) error {
			if e, ok := errors.AsType[*client.Error](gap); !ok || e.Reason != client.ReasonSlowConsumer {
				return gap
			}
			gaps++
			_, err := publisher.Publish(ctx, "stop", nil)
			return err
		})
		result := serve(t, server.Client(), &mux)

		check(t, flood(t.Context(), publisher, "a", count, 16<<10))
		close(blocked)
		wantError(t, <-result, errDone)
		if seen == 0 || seen == count || gaps != 1 {
			t.Errorf("got %d of %d messages and %d gaps; want some, then one gap", seen, count, gaps)
		}
	})
}

func TestServeEndsRatherThanHideALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t)
		l := &link{dial: server.Dial}
		c := l.client(t)

		result := serve(t, c, new(client.Mux))
		l.cut(server.Dial)
		wantError(t, <-result, client.ErrGap)

		var mux client.Mux
		result = serve(t, c, &mux)
		mux.Handle(client.Channel(""), stop)
		wantReason(t, <-result, client.ReasonInvalid)
	})
}

func TestAMuxCanBeServedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := servertest.New(t).Client()
		var mux client.Mux
		mux.Handle(client.Channel("stop"), stop)
		for range 2 {
			result := make(chan error)
			go func() { result <- c.Serve(t.Context(), &mux) }()
			synctest.Wait()
			publish(t, c, "stop", "", 1)
			wantError(t, <-result, errDone)
		}
	})
}
