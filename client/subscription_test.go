package client_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestAMessageArrivesByChannelAndThenByPattern(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Pattern("f*"), client.Channel("foo"))
	want := client.Message{Channel: "foo", Payload: []byte{0, 0xff}, Headers: map[string]string{"k": "v", "empty": ""}}
	if receipt, err := c.PublishMessage(t.Context(), want); err != nil || receipt.Receivers != 2 {
		t.Fatalf("got %+v, %v", receipt, err)
	}
	for _, want.Pattern = range []string{"", "f*"} {
		if got, err := next(t.Context(), sub); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestNoMessageOfATopicFollowsUnsubscribe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := servertest.New(t).Client()
		a := client.Channel("a")
		sub := subscribe(t, c, a, client.Pattern("a"))
		publish(t, c, "a", "first", 2)
		publish(t, c, "a", "second", 2)
		wantPayloads(t, sub, "first")

		check(t, sub.Unsubscribe(t.Context(), a))
		publish(t, c, "a", "third", 1)
		check(t, sub.Subscribe(t.Context(), a))
		publish(t, c, "a", "fourth", 2)
		wantPayloads(t, sub, "first", "second", "third", "fourth", "fourth")
	})
}

func TestARefusedTopicFailsAlone(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c)
	for bad, reason := range map[client.Topic]client.Reason{
		client.Channel(""):                         client.ReasonInvalid,
		client.Channel("\xff"):                     client.ReasonInvalid,
		client.Channel(strings.Repeat("c", 5<<20)): client.ReasonTooLarge,
		client.Pattern(strings.Repeat("?", 65)):    client.ReasonTooLarge,
	} {
		wantReason(t, sub.Subscribe(t.Context(), bad, client.Pattern("good")), reason)
		publish(t, c, "good", "x", 1)
		wantPayloads(t, sub, "x")
		check(t, sub.Unsubscribe(t.Context(), client.Pattern("good")))

		_, err := c.Subscribe(t.Context(), bad)
		wantReason(t, err, reason)
	}
}

func TestMoreTopicsThanOneRequestHolds(t *testing.T) {
	c := servertest.New(t).Client()
	names, topics := numberedChannels(66_000)
	subscribe(t, c, topics...)
	publish(t, c, names[len(names)-1], "", 1)
}

func TestAContextEndsTheLoopButNotTheSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := servertest.New(t).Client()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // past pings and heartbeats
		defer cancel()
		sub, err := c.Subscribe(ctx, client.Channel("a"))
		check(t, err)
		_, err = next(ctx, sub)
		wantError(t, err, context.DeadlineExceeded)
		publish(t, c, "a", "later", 1)
		wantPayloads(t, sub, "later")
	})
}

func TestBufferedCountsWhatNeedsNoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := servertest.New(t).Client()
		sub := subscribe(t, c, client.Channel("a"))
		check(t, flood(t.Context(), c, "a", 10, 8))
		synctest.Wait()
		for want := 10; want > 0; want-- {
			if got := sub.Buffered(); got != want {
				t.Fatalf("got %d, want %d", got, want)
			}
			_, err := next(t.Context(), sub)
			check(t, err)
		}
		publish(t, c, "a", "withdrawn", 1)
		check(t, sub.Unsubscribe(t.Context(), client.Channel("a")))
		if got := sub.Buffered(); got != 0 {
			t.Errorf("got %d, want 0", got)
		}
	})
}

func TestCloseEndsTheLoopAndFreesTheTopics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := servertest.New(t).Client()
		sub := subscribe(t, c, client.Channel("a"))
		check(t, flood(t.Context(), c, "a", 10, 8))
		synctest.Wait()
		seen := 0
		for _, err := range sub.Messages(t.Context()) {
			check(t, err)
			if _, err := next(t.Context(), sub); err == nil {
				t.Error("a second loop was let in")
			}
			if seen++; seen == 3 {
				check(t, sub.Close())
			}
		}
		if seen != 3 {
			t.Errorf("got %d messages, want 3", seen)
		}
		wantError(t, sub.Subscribe(t.Context(), client.Channel("b")), client.ErrClosed)
		synctest.Wait()
		publish(t, c, "a", "", 0)
	})
}

func TestALoopChangesTopicsWithManyMessagesWaiting(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Channel("a"))
	const count = 16 << 10 // 16 MiB, far past the read-ahead and the window
	check(t, flood(t.Context(), c, "a", count, 1<<10))
	seen := 0
	for m, err := range sub.Messages(t.Context()) {
		check(t, err)
		if seen == 0 {
			check(t, sub.Subscribe(t.Context(), client.Channel("b")))
			publish(t, c, "b", "the end", 1)
		}
		if m.Channel == "b" {
			break
		}
		if number(m) != seen {
			t.Fatalf("got message %d, want %d", number(m), seen)
		}
		seen++
	}
	if seen != count {
		t.Errorf("got %d messages, want %d", seen, count)
	}
}

func TestReadingAheadForConfirmationsIsBoundedAndAnnouncesItsLoss(t *testing.T) {
	c := servertest.New(t).Client()
	sub := subscribe(t, c, client.Channel("a"))
	for range 9 { // each moves 8 MiB from the server to the client
		check(t, flood(t.Context(), c, "a", 8, 1<<20))
		check(t, sub.Subscribe(t.Context(), client.Channel("a")))
	}
	wantReason(t, wantNextError(t, sub, client.ErrGap), client.ReasonSlowConsumer)
	for i := range 8 {
		if m, err := next(t.Context(), sub); err != nil || number(m) != i {
			t.Fatalf("after the gap: %v, or not message %d", err, i)
		}
	}
}
