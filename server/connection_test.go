package server_test

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestReflectionDescribesTheService(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		stream := must(reflectionv1.NewServerReflectionClient(p.conn).ServerReflectionInfo(p.ctx))
		_ = stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
		mentions(t, must(stream.Recv()).String(), "pubsub.v1.PubSub", "grpc.health.v1.Health")
		_ = stream.Send(&reflectionv1.ServerReflectionRequest{
			MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "pubsub.v1.PubSub"},
		})
		mentions(t, must(stream.Recv()).GetFileDescriptorResponse().String(), "PublishStream", "SubscribeRequest")
	})
}

func TestHealthIsServing(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		health := grpc_health_v1.NewHealthClient(p.conn)
		for _, service := range []string{"", "pubsub.v1.PubSub"} {
			if got := must(health.Check(p.ctx, &grpc_health_v1.HealthCheckRequest{Service: service})); got.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
				t.Errorf("%q: %v", service, got)
			}
		}
		if _, err := health.Check(p.ctx, &grpc_health_v1.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
			t.Errorf("an unknown service: %v", err)
		}
	})
}

// Go's gRPC client will not ping as often as those of other languages, so this
// test speaks HTTP/2 itself.
func TestAClientMayPingEverySecond(t *testing.T) {
	const (
		preface     = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		pingFrame   = "\x00\x00\x08\x06\x00\x00\x00\x00\x00" + "12345678"
		typePing    = 6
		typeGoAway  = 7
		headerBytes = 9
	)
	simulate(t, func(t *testing.T, s *servertest.Server) {
		conn := must(s.Dial(t.Context(), ""))
		defer conn.Close()
		must(io.WriteString(conn, preface))
		for second := range 120 {
			time.Sleep(time.Second)
			must(io.WriteString(conn, pingFrame))
			for header := make([]byte, headerBytes); header[3] != typePing; {
				must(io.ReadFull(conn, header))
				body := make([]byte, int(header[1])<<8|int(header[2]))
				must(io.ReadFull(conn, body))
				if header[3] == typeGoAway {
					t.Fatalf("sent away after %d pings: %q", second, body)
				}
			}
		}
	})
}

// A mutedConn drops what is written, as a pulled cable does.
type mutedConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c mutedConn) Write(data []byte) (int, error) {
	if c.muted.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestAVanishedClientIsUncountedWithinAMinute(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		var vanished atomic.Bool
		connect(t, s, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := s.Dial(ctx, addr)
			return mutedConn{conn, &vanished}, err
		})).listen("news").send(psubscribe("*")).expect("psubscribe * 2")
		p := connect(t, s)
		quiet := p.listen("news")
		time.Sleep(5 * time.Minute)
		p.publish("news", "both", 3)
		quiet.expect("message news both")

		vanished.Store(true)
		time.Sleep(time.Minute)
		p.publish("news", "one", 1)
		if got := p.patterns(); got != 0 {
			t.Errorf("%d patterns remain", got)
		}
	})
}

func tightBuffer(c *server.Config) { c.BufferBytes = 3 << 20 }

// cutStreams, given a tightBuffer, leaves count streams cut, with their last bytes unread.
func cutStreams(t *testing.T, s *servertest.Server, p *peer, count int) (cut []*subscriber) {
	for range count {
		cut = append(cut, p.listen("flood"))
	}
	connect(t, s).flood("flood", 7, 1<<20)
	return cut
}

func TestAConnectionThatLeavesEndedStreamsUnreadIsClosed(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, smallWindow)
		bystander := p.listen("quiet")
		cutStreams(t, s, p, 3)
		time.Sleep(time.Minute)
		bystander.expectNothing()

		cutStreams(t, s, p, 20)
		if err := bystander.end().err; status.Code(err) != codes.Unavailable {
			t.Errorf("ended with %v, want a closed connection", err)
		}
	}, tightBuffer)
}

func TestEndedStreamsThatAreReadOrCancelledCostNothing(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s, smallWindow)
		bystander := p.listen("quiet")
		for round := range 6 {
			cut := cutStreams(t, s, p, 7)
			time.Sleep(2 * time.Second)
			for _, sub := range cut {
				if round%2 == 0 {
					sub.cancel()
					continue
				}
				_, end := sub.follow(7, 1<<20, 0)
				end.is(codes.ResourceExhausted, slowConsumer)
			}
		}
		bystander.expectNothing()
	}, tightBuffer)
}

func TestLimitOfAGreeting(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		conn, start := must(s.Dial(t.Context(), "")), time.Now()
		defer conn.Close()
		if _, _ = io.Copy(io.Discard, conn); time.Since(start) != 10*time.Second {
			t.Errorf("closed after %v", time.Since(start))
		}
	})
}

func TestLimitOfMetadata(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		// HTTP/2 counts 32 bytes for each field, beside its name and value.
		const method = pubsubv1.PubSub_Subscribe_FullMethodName
		standard := len(":method"+"POST"+":scheme"+"http"+":authority"+"localhost"+":path"+method+"content-type"+"application/grpc") + 5*32
		p, asker := connectRaw(t, s), connect(t, s)
		for channel, size := range map[string]int{"at": 64 << 10, "past": 64<<10 + 1} {
			request := must(proto.Marshal(subscribe(channel)))
			_ = p.Send(must(p.Call(method, "k", filler(size-standard-len("k")-32))), framed(len(request), request))
		}
		synctest.Wait()
		if at, past := asker.subscribers("at"), asker.subscribers("past"); at != 1 || past != 0 {
			t.Errorf("%d at the limit, and %d past it", at, past)
		}
	})
}
