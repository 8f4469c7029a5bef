package server_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/servertest"
)

// A brittleStore keeps nothing, and panics in the method that a channel names.
type brittleStore struct{ durable.Store }

func (brittleStore) Append(messages []hub.Message, _ []bool) durable.Commit {
	switch messages[0].Channel {
	case "Append":
		panic("a broken store")
	case "Wait":
		return brittleCommit{}
	}
	return nil
}

func (brittleStore) Close() error { return nil }

type brittleCommit struct{ durable.Commit }

func (brittleCommit) Unmatched() int { return 0 }

func (brittleCommit) Wait(context.Context) error { panic("a broken store") }

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	for _, method := range []string{"Append", "Wait"} {
		t.Run(method, func(t *testing.T) {
			var log journal
			simulate(t, func(t *testing.T, s *servertest.Server) {
				p := connect(t, s)
				sub := p.listen("news")
				recovered := func(err error) {
					t.Helper()
					if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "broken") {
						t.Errorf("got %v, want INTERNAL with the cause kept for the log", err)
					}
					mentions(t, log.take(), "ERROR", "a broken store", "panic_test.go")
					p.publish("news", "still here", 1)
					sub.expect("message news still here")
				}

				recovered(p.call("Publish", message(method, "")).err)

				stream := must(p.PublishStream(p.ctx))
				_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{message(method, "")}})
				_, err := stream.Recv()
				recovered(err)
			}, log.at(slog.LevelInfo), func(c *server.Config) {
				c.OpenStore = func(durable.Options) (durable.Store, error) { return brittleStore{}, nil }
			})
		})
	}
}
