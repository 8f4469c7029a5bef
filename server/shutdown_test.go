package server_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

const shutdownGrace = 5 * time.Second

// shutDown returns how long the server took to stop.
func shutDown(t *testing.T, s *servertest.Server) time.Duration {
	ctx, cancel := context.WithTimeout(t.Context(), shutdownGrace)
	defer cancel()
	start := time.Now()
	if err := s.Shutdown(ctx); err != nil {
		t.Error(err)
	}
	return time.Since(start)
}

// flushes checks that streams on one connection, each with a backlog that takes
// two seconds to read, get all of it and then the reason.
func flushes(t *testing.T, streams, count, size int) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, smallWindow)
		var behind []*subscriber
		for range streams {
			behind = append(behind, p.listen("news"))
		}
		connect(t, s).flood("news", count, size)
		var readers sync.WaitGroup
		for _, sub := range behind {
			readers.Go(func() {
				got, end := sub.follow(count+1, size, count/2)
				if got != count {
					t.Errorf("got %d of %d messages, then %v", got, count, end.err)
					return
				}
				end.is(codes.Unavailable, shuttingDown, "shutting down")
			})
		}
		if took := shutDown(t, s); took >= shutdownGrace {
			t.Errorf("took %v, though every reader had finished", took)
		}
		readers.Wait()
	})
}

func TestShutdownFlushesAndThenGivesItsReason(t *testing.T) { flushes(t, 1, 1000, 5000) }

func TestShutdownWaitsForManyReadersOnOneConnection(t *testing.T) { flushes(t, 80, 30, 60_000) }

func TestShutdownEndsIdleStreamsAndHealthWatchesAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		watch := must(grpc_health_v1.NewHealthClient(p.conn).Watch(p.ctx, &grpc_health_v1.HealthCheckRequest{}))
		must(watch.Recv())
		unused, halfClosed := p.open(), p.listen("news")
		_ = halfClosed.stream.CloseSend()
		publisher := must(p.PublishStream(p.ctx))
		synctest.Wait()

		if took := shutDown(t, s); took > time.Second {
			t.Errorf("took %v", took)
		}
		if got := must(watch.Recv()).GetStatus(); got != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
			t.Errorf("health: %v", got)
		}
		unused.end().is(codes.Unavailable, shuttingDown)
		halfClosed.end().is(codes.Unavailable, shuttingDown)
		_, err := publisher.Recv()
		ending{t, err, publisher.Trailer()}.is(codes.Unavailable, shuttingDown)
		if err := p.call("Publish", message("news", "late")).err; status.Code(err) != codes.Unavailable {
			t.Errorf("a publish afterwards: %v", err)
		}
	})
}

func TestShutdownEndsInTimeDespite(t *testing.T) {
	for obstacle, arrange := range map[string]func(*testing.T, *servertest.Server){
		"a stalled reader": func(t *testing.T, s *servertest.Server) {
			connect(t, s, smallWindow).listen("news")
			connect(t, s).flood("news", 100, 50_000)
		},
		"a silent connection": func(t *testing.T, s *servertest.Server) { must(s.Dial(t.Context(), "")) },
		"a publisher that reads no answers": func(t *testing.T, s *servertest.Server) {
			p := connect(t, s, smallWindow)
			stream := must(p.PublishStream(p.ctx))
			for range 8 {
				_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: slices.Repeat([]*pubsubv1.PublishRequest{{}}, 5000)})
			}
		},
		"an open reflection stream": func(t *testing.T, s *servertest.Server) {
			p := connect(t, s)
			must(reflectionv1.NewServerReflectionClient(p.conn).ServerReflectionInfo(p.ctx))
		},
	} {
		t.Run(obstacle, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				healthy := connect(t, s).listen("other")
				arrange(t, s)
				synctest.Wait()
				if took := shutDown(t, s); took > shutdownGrace {
					t.Errorf("took %v", took)
				}
				healthy.end().is(codes.Unavailable, shuttingDown)
			})
		})
	}
}
