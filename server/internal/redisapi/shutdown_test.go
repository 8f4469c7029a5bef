package redisapi_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
)

// An absentStore takes messages and never says what became of them, like JetStream
// during an election.
type absentStore struct {
	durable.Store
	back chan struct{} // closed if it answers after all
}

func (s absentStore) Append(messages []hub.Message, _ []bool) durable.Commit {
	commit := &absentCommit{durable.NewOutcomes(len(messages)), s.back}
	commit.Accept(0, 1)
	return commit
}

func (absentStore) Close() error { return nil }

type absentCommit struct {
	durable.Outcomes
	back chan struct{}
}

func (c *absentCommit) Wait(ctx context.Context) error {
	select {
	case <-c.back:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestShutdownTellsPublishersOfBothProtocolsThatAnOutcomeIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reason = "server unavailable: it has to stop and could wait no longer, so the outcome of unanswered publishes is unknown"
		f := inMemory(t, func(c *server.Config) {
			c.OpenStore = func(durable.Options) (durable.Store, error) { return absentStore{}, nil }
		})
		p := f.connect()
		p.send(command("PUBLISH", "orders", "1"))
		published := make(chan error)
		go func() {
			_, err := f.Client().Publish(t.Context(), "orders", nil)
			published <- err
		}()
		synctest.Wait()

		go f.shutDown(5 * time.Second)
		p.expectEnd("-ERR " + reason)
		err := <-published
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Reason != client.ReasonUnavailable || refusal.Detail != reason {
			t.Errorf("over gRPC: %v", err)
		}
	})
}

func TestASubscribersPublishThatSucceedsDuringShutdownDoesNotLookRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := absentStore{back: make(chan struct{})}
		f := inMemory(t, func(c *server.Config) {
			c.OpenStore = func(durable.Options) (durable.Store, error) { return store, nil }
		})
		p := f.connect()
		p.do("subscribe a;unsubscribe a", "[subscribe a :1]", "[unsubscribe a :0]")
		p.send(command("PUBLISH", "orders", "1"))
		synctest.Wait()

		go f.shutDown(5 * time.Second)
		synctest.Wait()
		close(store.back)
		p.expectEnd("-ERR server unavailable: …")
	})
}
