package cluster_test

import (
	"context"
	"errors"
	"testing"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
)

func TestADurableIsCreatedPublishedConsumedAndTakenOverOnDifferentNodes(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	start := func(i int) *node {
		conn := servers.Connect()
		return startNode(t, servers.URLs()[i], "test", func(c *server.Config) {
			c.OpenStore = func(options durable.Options) (durable.Store, error) {
				return jetstore.Open(t.Context(), conn, "test", options)
			}
		})
	}
	a, b, c := start(0), start(1), start(2)
	billing := client.Durable{Name: "billing", Patterns: []string{"orders.*"}}
	must(a.client.PutDurable(a.ctx, billing))
	live := c.subscribe("orders.eu", "")
	if got := must(b.client.PublishMessage(b.ctx, client.Message{Channel: "orders.eu", Payload: []byte("first")})); got.Stored != 1 || got.Receivers != 1 {
		t.Fatalf("the receipt is %+v", got)
	}
	live.receives("first")

	// consume takes one message, and never finishes with it.
	consume := func(n *node) <-chan error {
		got, ended := make(chan string, 2), make(chan error, 1)
		go func() {
			ended <- n.client.Consume(n.ctx, billing, func(ctx context.Context, m client.Message) error {
				got <- string(m.Payload)
				<-ctx.Done()
				return ctx.Err()
			}, client.WithConsumerName("worker"))
		}()
		select {
		case payload := <-got:
			if payload != "first" {
				t.Fatalf("consumed %q", payload)
			}
		case err := <-ended:
			t.Fatal(err)
		}
		return ended
	}
	replaced := consume(c)
	deleted := consume(a)
	endsWith := func(ended <-chan error, reason client.Reason) {
		t.Helper()
		err := <-ended
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Reason != reason {
			t.Errorf("the consumer ended with %v, want %s", err, reason)
		}
	}
	endsWith(replaced, client.ReasonReplaced)

	if err := c.client.DeleteDurable(c.ctx, "billing"); err != nil {
		t.Fatal(err)
	}
	endsWith(deleted, client.ReasonNotFound)
	if got := must(b.client.PublishMessage(b.ctx, client.Message{Channel: "orders.eu"})); got.Stored != 0 {
		t.Errorf("after the delete, the receipt is %+v", got)
	}
}
