package client_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantReason(t *testing.T, err error, want client.Reason) {
	t.Helper()
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Reason != want {
		t.Fatalf("got error %v (%#v), want %s", err, e, want)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func subscribe(tb testing.TB, c *client.Client, topics ...client.Topic) *client.Subscription {
	tb.Helper()
	sub, err := c.Subscribe(tb.Context(), topics...)
	check(tb, err)
	return sub
}

func publish(t *testing.T, c *client.Client, channel, payload string, wantReceivers int) {
	t.Helper()
	receivers, err := c.Publish(t.Context(), channel, []byte(payload))
	if err != nil || receivers != wantReceivers {
		t.Fatalf("publishing to %s: got %d receivers, %v; want %d", channel, receivers, err, wantReceivers)
	}
}

// next returns what a new loop yields first, or ErrClosed if that is nothing.
func next(ctx context.Context, sub *client.Subscription) (client.Message, error) {
	for m, err := range sub.Messages(ctx) {
		return m, err
	}
	return client.Message{}, client.ErrClosed
}

func wantPayloads(t *testing.T, sub *client.Subscription, payloads ...string) {
	t.Helper()
	for _, want := range payloads {
		if m, err := next(t.Context(), sub); err != nil || string(m.Payload) != want {
			t.Fatalf("got %.40q, %v; want %q", m.Payload, err, want)
		}
	}
}

func wantNextError(t *testing.T, sub *client.Subscription, want error) error {
	t.Helper()
	_, err := next(t.Context(), sub)
	wantError(t, err, want)
	return err
}

func numberedChannels(count int) (names []string, topics []client.Topic) {
	for i := range count {
		names = append(names, fmt.Sprintf("channel.%06d", i))
		topics = append(topics, client.Channel(names[i]))
	}
	return names, topics
}

// flood publishes count payloads of size bytes, which start with their number.
func flood(ctx context.Context, c *client.Client, channel string, count, size int) error {
	p := c.Publisher(ctx)
	payload := make([]byte, size)
	for i := range count {
		binary.BigEndian.PutUint64(payload, uint64(i))
		if p.Send(client.Message{Channel: channel, Payload: payload}) != nil {
			break
		}
	}
	return p.Close()
}

func number(m client.Message) int { return int(binary.BigEndian.Uint64(m.Payload)) }

type dialer = func(context.Context, string) (net.Conn, error)

// A link is a way to a server that a test can break.
type link struct {
	mu    sync.Mutex
	dial  dialer // nil while it is down
	conns []net.Conn
}

func (l *link) client(t *testing.T) *client.Client {
	t.Helper()
	c, err := client.New("link:1", client.WithDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.dial == nil {
			return nil, errors.New("the link is down")
		}
		conn, err := l.dial(ctx, addr)
		if err == nil {
			l.conns = append(l.conns, conn)
		}
		return conn, err
	}))
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

// cut closes the connections, and has later ones made by dial, or fail if it is nil.
func (l *link) cut(dial dialer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.dial, l.conns = dial, nil
}

// A script is a server that misbehaves on cue, as the real one cannot be made to.
type script struct {
	pubsubv1.UnimplementedPubSubServer
	publish   func(pubsubv1.PubSub_PublishStreamServer) error
	subscribe func(pubsubv1.PubSub_SubscribeServer) error
}

func (s script) PublishStream(stream pubsubv1.PubSub_PublishStreamServer) error {
	return s.publish(stream)
}

func (s script) Subscribe(stream pubsubv1.PubSub_SubscribeServer) error { return s.subscribe(stream) }

func (s script) start(t *testing.T) dialer {
	t.Helper()
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	pubsubv1.RegisterPubSubServer(server, s)
	return serveInMemory(t, server)
}

func serveInMemory(t *testing.T, server *grpc.Server) dialer {
	listener := bufconn.Listen(1 << 20)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	return func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
}

func (s script) client(t *testing.T) *client.Client {
	t.Helper()
	return (&link{dial: s.start(t)}).client(t)
}

func statusWith(reason client.Reason) error {
	s, _ := status.New(codes.Aborted, "as scripted").WithDetails(&errdetails.ErrorInfo{Reason: string(reason)})
	return s.Err()
}

// answerCommands answers each of the next count commands with event.
func answerCommands(stream pubsubv1.PubSub_SubscribeServer, count int, event *pubsubv1.Event) {
	for range count {
		if _, err := stream.Recv(); err == nil {
			_ = stream.Send(&pubsubv1.SubscribeResponse{Events: []*pubsubv1.Event{event}})
		}
	}
}

// confirmation stands for any answer but a rejection.
var confirmation = &pubsubv1.Event{Kind: &pubsubv1.Event_Pong{Pong: &pubsubv1.Ping{}}}
