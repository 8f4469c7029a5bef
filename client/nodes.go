package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

// connectPatience is how long one node has to connect before the next is tried.
const connectPatience = time.Second

// A node is one address of the service. It connects on first use.
type node struct {
	conn *grpc.ClientConn
	next *node
}

// nodes is a ring in random order, of which new calls use one. gRPC's pick_first
// would stay with a node that refuses every call for as long as its socket is up.
type nodes struct {
	all     []*node
	current atomic.Pointer[node]
}

func newNodes(list string, s *settings) (*nodes, error) {
	addresses := strings.Split(list, ",")
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	ring := new(nodes)
	for _, addr := range addresses {
		conn, err := newConn(strings.TrimSpace(addr), s)
		if err != nil {
			return nil, errors.Join(err, ring.close())
		}
		ring.all = append(ring.all, &node{conn: conn})
	}
	for i, n := range ring.all {
		n.next = ring.all[(i+1)%len(ring.all)]
	}
	ring.current.Store(ring.all[0])
	return ring, nil
}

func newConn(addr string, s *settings) (*grpc.ClientConn, error) {
	options := append(transportOptions(), s.dialOptions...)
	switch {
	case addr == "":
		return nil, errors.New("a server's address is empty; give it as host:port")
	case isLoopback(addr):
		options = append(options, grpc.WithNoProxy())
	case s.hasToken && !s.hasTLS && !s.insecure:
		return nil, fmt.Errorf("%w to %s, which is not a loopback address", ErrClearToken, addr)
	}
	// The dialer gets the address as it is, and so resolves it anew each time.
	target := url.URL{Scheme: "passthrough", Path: "/" + addr}
	conn, err := grpc.NewClient(target.String(), options...)
	if err != nil {
		return nil, fmt.Errorf("server address %q: %w", addr, err)
	}
	return conn, nil
}

// isLoopback goes by the text alone: what a name resolves to can change.
func isLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return err == nil && (host == "" || strings.EqualFold(host, "localhost") || ip.IsLoopback())
}

func (ring *nodes) count() int { return len(ring.all) }

func (ring *nodes) close() (err error) {
	for _, n := range ring.all {
		err = errors.Join(err, n.conn.Close())
	}
	return err
}

// pick returns the first node, from the current one on, that is connected. Failing
// that it returns one that is still trying, or one whose failure a call can report.
func (ring *nodes) pick(ctx context.Context) *node {
	first := ring.current.Load()
	if ring.count() == 1 {
		return first
	}
	n, fallback := first, first
	for range ring.all {
		state := n.connect(ctx)
		if state == connectivity.Ready {
			ring.current.CompareAndSwap(first, n)
			return n
		}
		if state == connectivity.Connecting {
			fallback = n
		}
		n = n.next
	}
	return fallback
}

func (n *node) connect(ctx context.Context) connectivity.State {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	for {
		state := n.conn.GetState()
		if state == connectivity.Idle {
			n.conn.Connect()
		} else if state != connectivity.Connecting {
			return state
		}
		if !n.conn.WaitForStateChange(ctx, state) {
			return state
		}
	}
}

// leaveAfter steers new calls away from n if err says that it is unavailable, and
// reports whether they have somewhere else to go.
func (ring *nodes) leaveAfter(err error, n *node) bool {
	if ring.count() == 1 || !unavailable(err) {
		return false
	}
	ring.current.CompareAndSwap(n, n.next)
	return true
}

func unavailable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Reason == ReasonUnavailable || e.Reason == ReasonShuttingDown)
}

// failOver runs call, which must be safe to repeat, until a node is available or
// there have been as many tries as nodes.
func (c *Client) failOver(ctx context.Context, call func(context.Context, *grpc.ClientConn) error) (err error) {
	for range c.nodes.count() {
		n := c.nodes.pick(ctx)
		if err = call(c.outgoing(ctx), n.conn); err == nil {
			return nil
		}
		if err = c.explain(ctx, err); !c.nodes.leaveAfter(err, n) {
			break
		}
	}
	return err
}

// invoke makes a unary call that is safe to repeat.
func (c *Client) invoke(ctx context.Context, method string, request, response any) error {
	return c.failOver(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		return conn.Invoke(ctx, method, request, response)
	})
}

// openStream starts a bidirectional call, which lasts until ctx ends.
func (c *Client) openStream(ctx context.Context, n *node, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	description := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	return n.conn.NewStream(c.outgoing(ctx), description, method, opts...)
}
