package server_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

// A journal collects a server's log.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) at(level slog.Level) func(*server.Config) {
	return func(c *server.Config) {
		c.Logger = slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: level}))
	}
}

// take returns what was logged since the last call, once the server is idle.
func (j *journal) take() string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.text.Reset()
	return j.text.String()
}

func TestOnlyFailedPublishesAreLoggedByDefault(t *testing.T) {
	var log journal
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		log.take()
		p.publish("news", "hello", 0)
		p.batch(message("news", "hello"))
		must(grpc_health_v1.NewHealthClient(p.conn).Check(p.ctx, &grpc_health_v1.HealthCheckRequest{}))
		if got := log.take(); got != "" {
			t.Errorf("logged %s", got)
		}
		p.call("Publish", message("", "hello")).is(codes.InvalidArgument, invalid)
		mentions(t, log.take(), "Publish", "InvalidArgument", "empty")
	}, log.at(slog.LevelInfo))
}

func TestAnUndecodableRequestIsLogged(t *testing.T) {
	var log journal
	simulate(t, func(t *testing.T, s *servertest.Server) {
		connect(t, s, sendRaw).call("Publish", truncated).is(codes.InvalidArgument, invalid)
		mentions(t, log.take(), "Publish", "InvalidArgument")
	}, log.at(slog.LevelInfo))
}

func TestPayloadsAreNeverLogged(t *testing.T) {
	var log journal
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, sendRaw)
		sub := p.listen("news")
		for _, request := range []*pubsubv1.PublishRequest{
			message("news", "secret"),
			message("", "secret"),
			message("news", strings.Repeat("secret", 200_000)),
			{Channel: "news", Text: "secret~"},
			{Channel: "news", Text: "secret", Payload: []byte("secret")},
			{Channel: "news", Headers: map[string]string{"key": "secret~"}},
		} {
			p.call("Publish", spoil(request))
			p.batch(request)
		}
		sub.cancel()
		got := log.take()
		mentions(t, got, "method=Publish ", "method=PublishStream", "method=Subscribe", "code=OK")
		if strings.Contains(got, "secret") {
			t.Errorf("a payload is in the log: %.2000s", got)
		}
	}, log.at(slog.LevelDebug))
}

func TestACutSubscriberIsLoggedByName(t *testing.T) {
	var log journal
	simulate(t, func(t *testing.T, s *servertest.Server) {
		connect(t, s, smallWindow, grpc.WithUserAgent("billing")).listen("news")
		connect(t, s).flood("news", 100, 50_000)
		mentions(t, log.take(), "WARN", "billing", "slow consumer")
	}, smallBuffer, log.at(slog.LevelWarn))
}
