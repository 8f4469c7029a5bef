package cluster_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/cluster"
	"github.com/pubsub/pubsub/server/cluster/natsnet"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how something that never happens is noticed.
const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// eventually waits for a state that no event announces.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for poll, timeout := time.Tick(10*time.Millisecond), time.After(patience); !holds(); {
		select {
		case <-poll:
		case <-timeout:
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// A node is a server in a cluster, and a client of it.
type node struct {
	*servertest.Server
	t      *testing.T
	ctx    context.Context
	client *client.Client
	tap    *tap
}

// startCluster returns three nodes, each on its own one of three NATS servers.
func startCluster(t *testing.T, configure ...func(*server.Config)) (a, b, c *node, servers *natstest.Servers) {
	servers = natstest.Start(t, 3)
	start := func(i int) *node { return startNode(t, servers.URLs()[i], "test", configure...) }
	return start(0), start(1), start(2), servers
}

func startNode(t *testing.T, url, name string, configure ...func(*server.Config)) *node {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	n := &node{t: t, ctx: ctx, tap: &tap{network: natsnet.New(url, name, nats.DontRandomize())}}
	n.Server = servertest.Listen(t, append(slices.Clone(configure), func(c *server.Config) { c.Cluster = n.tap })...)
	n.client = n.Client()
	return n
}

func (n *node) publish(channel, payload string, want int) {
	n.t.Helper()
	if got, err := n.client.Publish(n.ctx, channel, []byte(payload)); got != want || err != nil {
		n.t.Fatalf("publishing %.20q: %d receivers (%v), want %d", payload, got, err, want)
	}
}

func (n *node) count(channel string) int { return must(n.client.CountSubscribers(n.ctx, channel))[0] }

// numbered is a payload of at least the given size, which number reads.
func numbered(i, size int) []byte { return []byte(strconv.Itoa(i) + strings.Repeat(" ", size)) }

func number(payload string) int { return must(strconv.Atoi(strings.TrimSpace(payload))) }

// A tap is a network whose packets a test can see and drop.
type tap struct {
	network cluster.Network
	id      atomic.Pointer[string]
	filter  atomic.Pointer[func(to string, packet []byte) (pass bool)]
}

func (t *tap) set(filter func(to string, packet []byte) (pass bool)) { t.filter.Store(&filter) }

func (t *tap) Join(ctx context.Context, id string) (cluster.Member, error) {
	t.id.Store(&id)
	member, err := t.network.Join(ctx, id)
	return tapped{member, t}, err
}

type tapped struct {
	cluster.Member
	tap *tap
}

func (m tapped) Send(to string, packet []byte) error {
	if filter := m.tap.filter.Load(); filter != nil && !(*filter)(to, packet) {
		return nil
	}
	return m.Member.Send(to, packet)
}

// A stream subscribes with no client library, which would read ahead and reconnect.
type stream struct {
	pubsubv1.PubSub_SubscribeClient
	t       *testing.T
	cancel  context.CancelFunc
	pending []*pubsubv1.Event
}

func (n *node) open() *stream {
	ctx, cancel := context.WithCancel(n.ctx)
	stub := pubsubv1.NewPubSubClient(n.Conn(grpc.WithStaticStreamWindowSize(64 << 10)))
	return &stream{PubSub_SubscribeClient: must(stub.Subscribe(ctx)), t: n.t, cancel: cancel}
}

// subscribe returns a stream with a confirmed subscription.
func (n *node) subscribe(channel, group string) *stream {
	n.t.Helper()
	return n.open().join(channel, group)
}

func (s *stream) request(channel, group string) {
	// If this fails, so does the next read, with the reason.
	_ = s.Send(&pubsubv1.SubscribeRequest{
		Command: &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: []string{channel}, Group: group}},
	})
}

func (s *stream) join(channel, group string) *stream {
	s.t.Helper()
	s.request(channel, group)
	if event, err := s.next(); event.GetSubscribe() == nil {
		s.t.Fatalf("got %.100v (%v), want a confirmation", event, err)
	}
	return s
}

// leave unsubscribes from everything, and returns what came before the confirmation.
func (s *stream) leave() []string {
	_ = s.Send(&pubsubv1.SubscribeRequest{Command: &pubsubv1.SubscribeRequest_Unsubscribe{Unsubscribe: &pubsubv1.ChannelList{}}})
	return s.messages()
}

func (s *stream) next() (*pubsubv1.Event, error) {
	for len(s.pending) == 0 {
		response, err := s.Recv()
		if err != nil {
			return nil, err
		}
		s.pending = response.GetEvents()
	}
	event := s.pending[0]
	s.pending = s.pending[1:]
	return event, nil
}

// messages reads payloads up to the next event of another kind, the next "end", or
// the end of the stream.
func (s *stream) messages() (payloads []string) {
	for {
		event, _ := s.next()
		payload := string(event.GetMessage().GetPayload())
		if event.GetMessage() == nil || payload == "end" {
			return payloads
		}
		payloads = append(payloads, payload)
	}
}

func (s *stream) receives(payloads ...string) {
	s.t.Helper()
	for _, want := range payloads {
		if event, err := s.next(); string(event.GetMessage().GetPayload()) != want {
			s.t.Fatalf("got %.100v (%v), want %.20q", event, err, want)
		}
	}
}

func (s *stream) endsWith(reason client.Reason) {
	s.t.Helper()
	if event, err := s.next(); err == nil || !slices.Contains(s.Trailer().Get("pubsub-reason"), string(reason)) {
		s.t.Fatalf("got %.100v (%v), want %s", event, err, reason)
	}
}

// flood publishes numbered messages, some at a time, until stop, which counts them.
func (n *node) flood(channel string) (stop func() (messages, receivers int)) {
	publisher := n.client.Publisher(n.ctx)
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		var err error
		for i := 0; err == nil && !stopped.Load(); i++ {
			if err = publisher.Send(client.Message{Channel: channel, Payload: numbered(i, 0)}); err == nil && i%200 == 0 {
				err = publisher.Flush()
			}
		}
		if err := publisher.Close(); err != nil && n.t.Context().Err() == nil {
			n.t.Error(err)
		}
	})
	n.t.Cleanup(running.Wait)
	return func() (int, int) {
		stopped.Store(true)
		running.Wait()
		return publisher.Totals()
	}
}
