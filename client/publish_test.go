package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

var badMessages = []struct {
	message client.Message
	reason  client.Reason
}{
	{client.Message{}, client.ReasonInvalid},
	{client.Message{Channel: "\xff"}, client.ReasonInvalid},
	{client.Message{Channel: strings.Repeat("c", 1025)}, client.ReasonTooLarge},
	{client.Message{Channel: "a", Headers: map[string]string{"k": "\xff"}}, client.ReasonInvalid},
	{client.Message{Channel: "a", Payload: make([]byte, 1<<20+1)}, client.ReasonTooLarge},
	{client.Message{Channel: "a", Payload: make([]byte, 4<<20-13)}, client.ReasonTooLarge}, // a request of exactly 4 MiB
	{client.Message{Channel: "a", Payload: make([]byte, 4<<20-12)}, client.ReasonTooLarge},
}

func TestConcurrentPublishesEachGetTheirOwnAnswer(t *testing.T) {
	c := servertest.New(t).Client()
	names, topics := numberedChannels(8)
	for i := range topics {
		subscribe(t, c, topics[i:]...) // channel i has i+1 subscribers
	}
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for range 30 {
				i := caller % len(names)
				if got, err := c.Publish(t.Context(), names[i], nil); err != nil || got != i+1 {
					t.Errorf("%s: got %d, %v; want %d", names[i], got, err, i+1)
				}
			}
		})
	}
	for i, bad := range badMessages {
		callers.Go(func() {
			_, err := c.PublishMessage(t.Context(), bad.message)
			if e, ok := errors.AsType[*client.Error](err); !ok || e.Reason != bad.reason {
				t.Errorf("bad message %d: got %v, want %s", i, err, bad.reason)
			}
		})
	}
	callers.Wait()
}

func deafServer() script {
	return script{publish: func(stream pubsubv1.PubSub_PublishStreamServer) error {
		<-stream.Context().Done()
		return nil
	}}
}

func TestAContextEndsPublishesThatAServerDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := deafServer().client(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		payload := make([]byte, 1<<20)
		results := make(chan error)
		for range 20 {
			go func() {
				_, err := c.Publish(ctx, "a", payload)
				results <- err
			}()
			synctest.Wait()
		}
		for range 20 {
			wantError(t, <-results, context.DeadlineExceeded)
		}
	})
}

func TestAPublisherHoldsLittleWhileAServerDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		p := deafServer().client(t).Publisher(ctx)
		accepted := 0
		for m := (client.Message{Channel: "a", Payload: make([]byte, 1<<10)}); p.Send(m) == nil; accepted++ {
			if accepted > 5<<10 {
				t.Fatal("took over 5 MiB")
			}
		}
		wantError(t, p.Close(), context.DeadlineExceeded)
	})
}

func TestAPublishOfUnknownOutcomeIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen atomic.Int32
		c := script{publish: func(stream pubsubv1.PubSub_PublishStreamServer) error {
			if _, err := stream.Recv(); err != nil || seen.Add(1) == 1 {
				return statusWith(client.ReasonUnavailable)
			}
			return stream.Send(&pubsubv1.PublishStreamResponse{Receivers: []int32{7}})
		}}.client(t)
		_, err := c.Publish(t.Context(), "a", nil)
		wantReason(t, err, client.ReasonUnavailable)
		publish(t, c, "a", "on a new stream", 7)
		if seen.Load() != 2 {
			t.Errorf("the server saw %d requests, want 2", seen.Load())
		}
	})
}

func TestAPublisherKeepsOrderAndCopies(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Channel("a"))
	const count = 50_000
	check(t, flood(t.Context(), c, "a", count, 128)) // reuses one payload
	var kept []client.Message
	for m, err := range sub.Messages(t.Context()) {
		check(t, err)
		_ = append(m.Payload, "must not reach the next message"...)
		if kept = append(kept, m); len(kept) == count {
			break
		}
	}
	for i, m := range kept {
		if number(m) != i || m.Channel != "a" {
			t.Fatalf("message %d is number %d on %q", i, number(m), m.Channel)
		}
	}
}

func TestAPublisherSendsWithoutAFlush(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Channel("a"))
	p := c.Publisher(t.Context())
	for _, burst := range []int{1, 1, 50, 1} {
		for range burst {
			check(t, p.Send(client.Message{Channel: "a", Payload: []byte("x")}))
		}
		for range burst {
			wantPayloads(t, sub, "x")
		}
	}
	check(t, p.Close())
	wantError(t, p.Send(client.Message{Channel: "a"}), client.ErrClosed)
}

func TestFlushReportsRefusalsByPositionAndTheRestArePublished(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Channel("a"), client.Pattern("a"))
	p := c.Publisher(t.Context())
	defer p.Close()
	for i, bad := range badMessages {
		good := client.Message{Channel: "a", Payload: fmt.Append(nil, i)}
		check(t, errors.Join(p.Send(good), p.Send(bad.message), p.Send(good)))
		err := p.Flush()
		wantReason(t, err, bad.reason)
		if e, _ := errors.AsType[*client.Error](err); e.Position != 3*i+2 || err.Error() != e.Error() {
			t.Errorf("got %q, want only message %d", err, 3*i+2)
		}
		text := string(good.Payload)
		wantPayloads(t, sub, text, text, text, text)
	}
	check(t, p.Flush())
	if messages, receivers := p.Totals(); messages != 2*len(badMessages) || receivers != 2*messages {
		t.Errorf("got totals of %d and %d", messages, receivers)
	}
}

func TestFlushListsOnlyTheFirstRefusals(t *testing.T) {
	err := flood(t.Context(), servertest.New(t).Client(), "", 70_000, 8)
	if err == nil || strings.Count(err.Error(), "\n") != 100 || !strings.HasSuffix(err.Error(), "69900 more were refused") {
		t.Errorf("got %v", err)
	}
}

func TestAPublisherStopsAtABrokenStreamButPublishCarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t)
		l := &link{dial: server.Dial}
		c := l.client(t)
		p := c.Publisher(t.Context())
		check(t, errors.Join(p.Send(client.Message{Channel: "a"}), p.Flush()))
		publish(t, c, "a", "", 0)

		l.cut(server.Dial)
		synctest.Wait()
		publish(t, c, "a", "", 0)
		check(t, p.Flush()) // nothing has been lost yet
		wantReason(t, p.Send(client.Message{Channel: "a"}), client.ReasonUnavailable)
		wantReason(t, p.Close(), client.ReasonUnavailable)
	})
}
