package cluster_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/cluster/natsnet"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
)

// overdue tells a wait that was cut short from one that ran out, which takes 15 s or more.
const overdue = 10 * time.Second

func TestANodeKeepsItsGraceWhileNATSIsAway(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	conn := servers.Connect()
	a := startNode(t, servers.URL(), "test", func(c *server.Config) {
		c.OpenStore = func(options durable.Options) (durable.Store, error) {
			return jetstore.Open(t.Context(), conn, "test", options)
		}
	})
	must(a.client.PutDurable(a.ctx, client.Durable{Name: "billing", Channels: []string{"orders"}}))
	consumer := must(pubsubv1.NewDurablesClient(a.Conn()).Consume(a.ctx))
	_ = consumer.Send(&pubsubv1.ConsumeRequest{
		Command: &pubsubv1.ConsumeRequest_Attach{Attach: &pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: "billing"}}},
	})
	must(consumer.Recv())
	servers.Stop(0)

	grace, cancel := context.WithTimeout(a.ctx, 100*time.Millisecond)
	defer cancel()
	start := time.Now()
	if err := a.Shutdown(grace); err != nil || time.Since(start) > overdue {
		t.Fatalf("it stopped after %s (%v)", time.Since(start), err)
	}
}

func TestAJoinGivesUpOnASilentServerWhenAskedTo(t *testing.T) {
	t.Parallel()
	silent := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	joined := make(chan error, 1)
	go func() {
		_, err := natsnet.New(silent.Addr().String(), "test", nats.Timeout(patience)).Join(ctx, "id")
		joined <- err
	}()
	conn := must(silent.Accept())
	defer conn.Close()
	cancel()
	_ = conn.SetReadDeadline(time.Now().Add(overdue))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the node did not hang up: %v", err)
	}
	if <-joined == nil {
		t.Fatal("it joined")
	}
}
