package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server/servertest"
)

// clusterClient returns a client of two nodes. The one that it tries first is
// reached by first, and the other by second.
func clusterClient(t *testing.T, first, second dialer, opts ...client.Option) *client.Client {
	t.Helper()
	var firstAddr atomic.Pointer[string]
	c, err := client.New("a:1, b:2", append(opts, client.WithDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		if firstAddr.CompareAndSwap(nil, &addr); *firstAddr.Load() == addr {
			return first(ctx, addr)
		}
		return second(ctx, addr)
	}))...)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func deadNode(context.Context, string) (net.Conn, error) { return nil, errors.New("refused") }

// frozenNode accepts connections, and never reads or writes.
func frozenNode(context.Context, string) (net.Conn, error) {
	conn, _ := net.Pipe()
	return conn, nil
}

// unavailableNode keeps its connections, is NOT_SERVING and ends every call.
func unavailableNode(t *testing.T) dialer {
	status := health.NewServer()
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return statusWith(client.ReasonUnavailable) }))
	status.Shutdown()
	grpc_health_v1.RegisterHealthServer(server, status)
	return serveInMemory(t, server)
}

func TestABadNodeIsPassedOver(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		fillJobs(t, s.Client(), jobs, "1")
		for i, bad := range []dialer{deadNode, frozenNode, unavailableNode(t)} {
			check(t, clusterClient(t, bad, s.Dial).Health(t.Context()))
			wantBacklog(t, clusterClient(t, bad, s.Dial), "jobs", 1)
			startWorker(t, clusterClient(t, bad, s.Dial), jobs).gets("1", 1).detach()
			sub := subscribe(t, clusterClient(t, bad, s.Dial), client.Channel("news"))

			c := clusterClient(t, bad, s.Dial)
			if i == 2 { // it may have reached that node, so it is not sent again
				_, err := c.Publish(t.Context(), "news", []byte("lost"))
				wantReason(t, err, client.ReasonUnavailable)
			}
			_, err := c.Publish(t.Context(), "news", []byte("hello"))
			check(t, err)
			wantPayloads(t, sub, "hello")
			wantReason(t, clusterClient(t, bad, bad).Health(t.Context()), client.ReasonUnavailable)
		}
	})
}

// A freezable connection stops hearing from its server.
type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (c freezable) Read(buffer []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(buffer); err != nil || !c.frozen.Load() {
			return n, err
		}
	}
}

func TestASubscriptionMovesOffANodeThatFreezesOrStops(t *testing.T) {
	for _, freeze := range []bool{true, false} {
		inBubble(t, func(t *testing.T, spare *servertest.Server) {
			first := servertest.New(t)
			var frozen atomic.Bool
			losses := make(chan error, 10)
			sub := subscribe(t, clusterClient(t, func(ctx context.Context, addr string) (net.Conn, error) {
				conn, err := first.Dial(ctx, addr)
				return freezable{conn, &frozen}, err
			}, spare.Dial, client.OnDisconnect(func(cause error) { losses <- cause })), client.Channel("a"))

			if frozen.Store(freeze); !freeze {
				check(t, first.Close())
			}
			wantError(t, wantNextError(t, sub, client.ErrGap), <-losses)
			publish(t, spare.Client(), "a", "moved", 1)
			wantPayloads(t, sub, "moved")
			if len(losses) > 0 {
				t.Errorf("one loss was reported again, as %v", <-losses)
			}
		})
	}
}

func TestClientsSpreadOverTheNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := servertest.New(t)
		var used sync.Map
		for range 40 { // all choose alike once in 2^39 runs
			c, err := client.New("a:1,b:2", client.WithDialer(func(ctx context.Context, addr string) (net.Conn, error) {
				used.Store(addr, true)
				return s.Dial(ctx, addr)
			}))
			check(t, err)
			check(t, errors.Join(c.Health(t.Context()), c.Close()))
		}
		for _, addr := range []string{"a:1", "b:2"} {
			if _, ok := used.Load(addr); !ok {
				t.Errorf("no client chose %s", addr)
			}
		}
	})
}

func TestATokenStaysOnLoopbackUnlessItIsProtectedOrAllowed(t *testing.T) {
	accepts := func(addr string, opts ...client.Option) bool {
		c, err := client.New(addr, append(opts, client.WithToken("secret"), client.WithDialer(func(context.Context, string) (net.Conn, error) {
			t.Error("New dialed")
			return nil, errHandler
		}))...)
		if err != nil {
			wantError(t, err, client.ErrClearToken)
			return false
		}
		check(t, c.Close())
		return true
	}
	for addr, loopback := range map[string]bool{
		"127.0.0.1:1": true, "127.8.9.1:1": true, "[::1]:1": true, "LocalHost:1": true, ":1": true, "[::ffff:127.0.0.1]:1": true,
		"192.0.2.1:1": false, "localhost.example:1": false, "127.0.0.1.example:1": false, "127.0.0.1:1,b.example:1": false, "example": false,
	} {
		if accepts(addr) != loopback || !accepts(addr, client.WithTLS(nil)) || !accepts(addr, client.WithInsecure()) {
			t.Errorf("%s is judged wrongly; loopback is %v", addr, loopback)
		}
	}
	for _, token := range []string{" ", "secret\nx"} {
		if _, err := client.New(":1", client.WithToken(token)); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("token %q: got %v", token, err)
		}
	}
}
