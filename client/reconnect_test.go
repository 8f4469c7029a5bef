package client_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestAThousandChannelsSurviveTwoCutsInHalfASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t)
		l := &link{dial: server.Dial}
		names, topics := numberedChannels(1000)
		sub := subscribe(t, l.client(t), topics...)
		publisher := server.Client()

		start := time.Now()
		for range 2 {
			l.cut(server.Dial)
			wantReason(t, wantNextError(t, sub, client.ErrGap), client.ReasonUnavailable)
			for _, name := range names { // the gap comes only once all are confirmed
				publish(t, publisher, name, name, 1)
			}
			wantPayloads(t, sub, names...)
		}
		if waited := time.Since(start); waited > 500*time.Millisecond {
			t.Errorf("the backoff took %v of simulated time", waited)
		}
	})
}

func TestChangesDuringAnOutageHoldAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servertest.New(t)
		l := &link{dial: server.Dial}
		publisher := server.Client()
		sub := subscribe(t, l.client(t), client.Pattern("kept"), client.Channel("dropped"))
		publish(t, publisher, "dropped", "unread", 1)
		publish(t, publisher, "kept", "before", 1)
		synctest.Wait()

		l.cut(nil)
		synctest.Wait()
		publish(t, publisher, "kept", "missed", 0)
		check(t, sub.Unsubscribe(t.Context(), client.Channel("dropped")))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, sub.Subscribe(ctx, client.Channel("abandoned")), context.DeadlineExceeded)

		wantPayloads(t, sub, "before")
		ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := next(ctx, sub)
		wantError(t, err, context.DeadlineExceeded) // no gap while it is not whole

		time.AfterFunc(time.Second, func() { l.cut(server.Dial) })
		check(t, sub.Subscribe(t.Context(), client.Channel("added")))
		publish(t, publisher, "dropped", "", 0)
		publish(t, publisher, "abandoned", "", 0)
		publish(t, publisher, "kept", "after", 1)
		publish(t, publisher, "added", "new", 1)
		_ = wantNextError(t, sub, client.ErrGap)
		wantPayloads(t, sub, "after", "new")
	})
}

func TestTheReasonDecidesWhetherToReconnect(t *testing.T) {
	for reason, reconnects := range map[client.Reason]bool{
		client.ReasonUnavailable:     true,
		client.ReasonShuttingDown:    true,
		client.ReasonSlowConsumer:    true,
		client.ReasonLimitReached:    true,
		client.ReasonInvalid:         false,
		client.ReasonUnauthenticated: false,
		client.ReasonDenied:          false,
		client.ReasonReplaced:        false,
	} {
		t.Run(string(reason), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				end := make(chan error)
				sub := subscribe(t, script{subscribe: func(stream pubsubv1.PubSub_SubscribeServer) error {
					answerCommands(stream, 2, confirmation)
					select {
					case err := <-end:
						return err
					case <-stream.Context().Done():
						return nil
					}
				}}.client(t), client.Channel("a"))
				end <- statusWith(reason)
				_, err := next(t.Context(), sub)
				wantReason(t, err, reason)
				if errors.Is(err, client.ErrGap) != reconnects {
					t.Errorf("got %v; want a gap: %v", err, reconnects)
				}
			})
		})
	}
}

func TestATopicThatIsRefusedOnReconnectingEndsTheSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var streams atomic.Int32
		end := make(chan struct{})
		sub := subscribe(t, script{subscribe: func(stream pubsubv1.PubSub_SubscribeServer) error {
			if streams.Add(1) == 1 {
				answerCommands(stream, 2, confirmation)
			} else {
				rejection := &pubsubv1.Rejection{Name: "a", Reason: pubsubv1.Reason_REASON_LIMIT_REACHED}
				answerCommands(stream, 1, &pubsubv1.Event{Kind: &pubsubv1.Event_Rejected{Rejected: rejection}})
			}
			<-end
			return nil
		}}.client(t), client.Channel("a"))
		close(end)
		_, err := next(t.Context(), sub)
		wantReason(t, err, client.ReasonLimitReached)
		if errors.Is(err, client.ErrGap) {
			t.Errorf("%v claims a recovery", err)
		}
	})
}
