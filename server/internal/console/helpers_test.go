package console_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
	"github.com/pubsub/pubsub/server/servertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A site is a server with a store, and its console on a loopback port.
type site struct {
	*servertest.Server
	t    testing.TB
	ctx  context.Context // carries the token of the user "shop"
	url  string
	http *http.Client
	conn *grpc.ClientConn
}

func newSite(t testing.TB, configure ...func(*server.Config)) *site {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	running := servertest.Listen(t, append(configure, func(c *server.Config) {
		c.Metrics = true
		c.OpenStore = func(o durable.Options) (durable.Store, error) { return pebblestore.InMemory(o), nil }
	})...)
	served := make(chan error, 1)
	go func() { served <- running.ServeConsole(listener) }()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(func() {
		cancel()
		_ = running.Close() // servertest reports its error
		if err := <-served; err != nil {
			t.Errorf("ServeConsole: %v", err)
		}
	})
	return &site{
		Server: running, t: t, ctx: metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer shop-token"),
		url: "http://" + listener.Addr().String(), http: &http.Client{Transport: new(http.Transport)},
		conn: running.Conn(grpc.WithStaticStreamWindowSize(64 << 10)),
	}
}

func withUsers(c *server.Config) {
	c.Users = must(auth.Parse("users.yaml", fmt.Appendf(nil, `
- {name: operator, token_sha256: "%x", admin: true}
- {name: shop, token_sha256: "%x", publish: ["*"], subscribe: ["*"], manage: ["*"], consume: ["*"]}
- {name: watcher, certificate: {cn: watcher}, admin: true}
`, sha256.Sum256([]byte("operator-token")), sha256.Sum256([]byte("shop-token")))))
}

func smallBuffer(c *server.Config) { c.MaxPayloadBytes, c.BufferBytes = 64<<10, 1<<20 }

// An answer is a response that has been read.
type answer struct {
	code   int
	header http.Header
	body   string
}

// request takes headers as names and values in turn.
func (s *site) request(method, path string, headers ...string) answer {
	request := must(http.NewRequestWithContext(s.ctx, method, s.url+path, nil))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := s.http.Do(request)
	if err != nil {
		s.t.Errorf("%s %s: %v", method, path, err)
		return answer{}
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (s *site) expect(code int, path string, headers ...string) answer {
	s.t.Helper()
	got := s.request(http.MethodGet, path, headers...)
	if got.code != code {
		s.t.Errorf("GET %s with %q: %d %.200q, want %d", path, headers, got.code, got.body, code)
	}
	return got
}

// await asks until the answer holds want.
func (s *site) await(path, want string) {
	s.t.Helper()
	for !s.t.Failed() {
		if strings.Contains(s.expect(http.StatusOK, path).body, want) {
			return
		}
	}
}

// subscribe returns a stream that has read its confirmations and nothing more. The
// names are patterns if the first ends in a star.
func (s *site) subscribe(client string, names ...string) pubsubv1.PubSub_SubscribeClient {
	s.t.Helper()
	stream := must(pubsubv1.NewPubSubClient(s.conn).Subscribe(metadata.AppendToOutgoingContext(s.ctx, "pubsub-client", client)))
	request := &pubsubv1.SubscribeRequest{Command: &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: names}}}
	if strings.HasSuffix(names[0], "*") {
		request.Command = &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: names}}
	}
	if err := stream.Send(request); err != nil {
		s.t.Fatal(err)
	}
	for confirmed := 0; confirmed < len(names); {
		confirmed += len(must(stream.Recv()).GetEvents())
	}
	return stream
}

// subscribeMany holds count channels, in streams of 10,000.
func (s *site) subscribeMany(client, format string, count int) {
	var names []string
	for i := range count {
		if names = append(names, fmt.Sprintf(format, i)); len(names) == 10_000 || i == count-1 {
			s.subscribe(client, names...)
			names = nil
		}
	}
}

// publish leaves it to the console to tell of refusals.
func (s *site) publish(channel string, count, size int) {
	request := &pubsubv1.PublishRequest{Channel: channel, Payload: make([]byte, size)}
	for range count {
		_, _ = pubsubv1.NewPubSubClient(s.conn).Publish(s.ctx, request)
	}
}

func (s *site) putDurable(d *pubsubv1.Durable) {
	must(pubsubv1.NewDurablesClient(s.conn).PutDurable(s.ctx, &pubsubv1.PutDurableRequest{Durable: d}))
}

// cut has a subscriber cut, on a server with smallBuffer.
func (s *site) cut(client string) {
	s.subscribe(client, "flood")
	s.publish("flood", 40, 50_000)
	s.await("/metrics", `pubsub_cuts_total{reason="REASON_SLOW_CONSUMER"} 1`)
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%.300q does not mention %q", text, word)
		}
	}
}
