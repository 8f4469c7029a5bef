package server_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/rawgrpc"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/servertest"
)

// leastIntake leaves 64 MiB for requests that have yet to be handled.
func leastIntake(c *server.Config) { c.TotalBufferBytes = 64 << 20 }

// A rawPeer sends what no gRPC library would.
type rawPeer struct {
	*rawgrpc.Conn
	closed atomic.Bool
}

func connectRaw(t *testing.T, s *servertest.Server) *rawPeer {
	conn := must(s.Dial(t.Context(), ""))
	t.Cleanup(func() { _ = conn.Close() })
	p := &rawPeer{Conn: must(rawgrpc.Greet(conn))}
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		p.closed.Store(true)
	}()
	return p
}

// framed is the start of a request that claims size bytes.
func framed(size int, start []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), start...)
}

const mebibyte = 1 << 20

// halfSent holds a little under 1 MiB.
var halfSent = framed(mebibyte, make([]byte, mebibyte-100))

// call starts count calls, or as many as the server takes, and sends data on each.
func (p *rawPeer) call(count int, method string, data []byte) (streams []uint32) {
	for range count {
		stream, err := p.Call(method)
		if err != nil || p.Send(stream, data) != nil {
			break
		}
		streams = append(streams, stream)
	}
	synctest.Wait()
	return streams
}

func TestLimitOfUnhandledRequests(t *testing.T) {
	for name, load := range map[string]struct {
		method string
		data   []byte
	}{
		"half-sent to a unary call": {pubsubv1.PubSub_Publish_FullMethodName, halfSent},
		"half-sent on a stream":     {pubsubv1.PubSub_Subscribe_FullMethodName, halfSent},
		"whole, and never read":     {grpc_health_v1.Health_Watch_FullMethodName, append(framed(0, nil), halfSent...)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				modest, greedy := connectRaw(t, s), connectRaw(t, s)
				modest.call(4, load.method, load.data)
				greedy.call(60, load.method, load.data)
				time.Sleep(20 * time.Second)
				if greedy.closed.Load() {
					t.Fatal("closed at the limit")
				}
				greedy.call(1, load.method, load.data)
				connect(t, s).publish("news", "a small request does not wait", 0)
				time.Sleep(11 * time.Second)
				if !greedy.closed.Load() || modest.closed.Load() {
					t.Errorf("closed: the greedy %t, the modest %t", greedy.closed.Load(), modest.closed.Load())
				}
			}, leastIntake)
		})
	}
}

func TestTwiceTheLimitOfUnhandledRequestsIsNeverHeld(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		start := time.Now()
		if taken := len(connectRaw(t, s).call(200, pubsubv1.PubSub_Publish_FullMethodName, halfSent)); taken != 128 || time.Since(start) > 0 {
			t.Errorf("the server took %d MiB in %v", taken, time.Since(start))
		}
	}, leastIntake)
}

func TestLargeMetadataCountsAsUnhandled(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p, padding := connectRaw(t, s), strings.Repeat("~", 60_000) // which HPACK cannot shorten
		for range 1200 {
			must(p.Call(pubsubv1.PubSub_Publish_FullMethodName, "padding", padding))
		}
		if time.Sleep(11 * time.Second); !p.closed.Load() {
			t.Error("the connection is open")
		}
	}, leastIntake)
}

func TestRequestsThatAreHandledRefusedOrCancelledAreForgotten(t *testing.T) {
	batch := must(proto.Marshal(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{message("c", filler(mebibyte/2))}}))
	for name, load := range map[string]func(*rawPeer){
		"handled": func(p *rawPeer) {
			stream := must(p.Call(pubsubv1.PubSub_PublishStream_FullMethodName))
			for range 140 {
				_ = p.Send(stream, framed(len(batch), batch))
				synctest.Wait()
			}
		},
		"rejected": func(p *rawPeer) {
			stream := must(p.Call(pubsubv1.PubSub_Subscribe_FullMethodName))
			for range 140 {
				_ = p.Send(stream, framed(mebibyte/2, make([]byte, mebibyte/2)))
				synctest.Wait()
			}
		},
		"padded": func(p *rawPeer) {
			p.call(64, pubsubv1.PubSub_Publish_FullMethodName, framed(mebibyte, make([]byte, mebibyte-1)))
			stream := must(p.Call(pubsubv1.PubSub_Subscribe_FullMethodName))
			_ = p.Pad(stream, 1000)
		},
		"refused": func(p *rawPeer) { p.call(70, "/no.Such/Method", halfSent) },
		"cancelled": func(p *rawPeer) {
			for range 70 {
				_ = p.Cancel(p.call(1, pubsubv1.PubSub_Publish_FullMethodName, halfSent)[0])
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				p := connectRaw(t, s)
				load(p)
				if time.Sleep(20 * time.Second); p.closed.Load() {
					t.Error("the connection was closed")
				}
			}, leastIntake)
		})
	}
}

// A swelling compressor does on a large scale what gzip does to a small request.
type swelling struct{}

func init() { encoding.RegisterCompressor(swelling{}) }

func (swelling) Name() string { return "swelling" }

func (swelling) Compress(w io.Writer) (io.WriteCloser, error) {
	_, err := w.Write(make([]byte, mebibyte/2))
	return struct {
		io.Writer
		io.Closer
	}{w, io.NopCloser(nil)}, err
}

func (swelling) Decompress(r io.Reader) (io.Reader, error) {
	_, err := io.CopyN(io.Discard, r, mebibyte/2)
	return r, err
}

func TestRequestsThatCompressionMadeLargerAreForgotten(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		stream := must(p.PublishStream(p.ctx, grpc.UseCompressor(swelling{}.Name())))
		for range 140 {
			_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{message("c", "x")}})
			if _, err := stream.Recv(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(2 * time.Second)
		}
	}, leastIntake)
}

// A slowConn writes 64 KiB in each delay.
type slowConn struct {
	net.Conn
	delay time.Duration
}

func (c slowConn) Write(data []byte) (written int, err error) {
	for unsent := bytes.NewBuffer(data); unsent.Len() > 0 && err == nil; {
		var n int
		n, err = c.Conn.Write(unsent.Next(64 << 10))
		written += n
		time.Sleep(c.delay * time.Duration(n) / (64 << 10))
	}
	return written, err
}

func slowLink(s *servertest.Server, delay time.Duration) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := s.Dial(ctx, addr)
		return slowConn{conn, delay}, err
	})
}

func TestLargeRequestsAtOnceAreAllServed(t *testing.T) {
	for name, load := range map[string]struct {
		connections, calls int
		delay              time.Duration
	}{
		"on one slow connection":        {1, 60, 50 * time.Millisecond},
		"on one, past the limit":        {1, 80, time.Millisecond},
		"on many, past twice the limit": {135, 1, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				request := message("c", filler(mebibyte))
				var calls sync.WaitGroup
				for range load.connections {
					p := connect(t, s, slowLink(s, load.delay))
					for range load.calls {
						calls.Go(func() {
							if _, err := p.Publish(p.ctx, request); err != nil {
								t.Error(err)
							}
						})
					}
				}
				calls.Wait()
			}, leastIntake)
		})
	}
}

// Their windows alone would come to more than twice the limit.
func TestPacedPublishersPastTheLimitOnlyWait(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const size = 64 << 10
		sub := connect(t, s, smallWindow).listen("news")
		var reading sync.WaitGroup
		defer reading.Wait()
		defer sub.cancel()
		reading.Go(func() {
			for _, err := sub.stream.Recv(); err == nil; _, err = sub.stream.Recv() {
				time.Sleep(50 * time.Millisecond)
			}
		})
		connect(t, s).flood("news", 300, size)

		request := &pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{message("news", filler(size))}}
		var publishing sync.WaitGroup
		for range 140 {
			p := connect(t, s, slowLink(s, time.Millisecond))
			publishing.Go(func() {
				stream := must(p.PublishStream(p.ctx))
				for range 17 {
					_ = stream.Send(request) // Recv tells why it failed
				}
				for range 17 {
					if _, err := stream.Recv(); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		publishing.Wait()
	}, leastIntake)
}

// A stuckStore never finishes a write.
type stuckStore struct{ durable.Store }

type stuckCommit struct{ durable.Commit }

func (stuckStore) Append([]hub.Message, []bool) durable.Commit { return stuckCommit{} }
func (stuckStore) Close() error                                { return nil }

func (stuckCommit) Unmatched() int { return 0 }

func (stuckCommit) Wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestBatchesThatWaitForTheDiskCountAsUnhandled(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		batch := must(proto.Marshal(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{message("c", filler(mebibyte/2))}}))
		p := connectRaw(t, s)
		for range 11 {
			stream := must(p.Call(pubsubv1.PubSub_PublishStream_FullMethodName))
			for range 12 {
				_ = p.Send(stream, framed(len(batch), batch))
				synctest.Wait()
			}
		}
		if time.Sleep(11 * time.Second); !p.closed.Load() {
			t.Error("the connection is open")
		}
	}, leastIntake, func(c *server.Config) {
		c.OpenStore = func(durable.Options) (durable.Store, error) { return stuckStore{}, nil }
	})
}
