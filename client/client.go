package client

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
)

// A Client is a connection to a server. It is safe for concurrent use.
type Client struct {
	addr         string
	metadata     []string
	nodes        *nodes
	onDisconnect func(cause error)

	// ctx ends with ErrClosed at Close.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	goroutines sync.WaitGroup
	// closing keeps goroutines from starting once Close waits for them.
	closing sync.Mutex

	replacing sync.Mutex
	shared    atomic.Pointer[pipeline] // carries every Publish
}

// New returns a client of the server at addr, which is host:port. It connects on
// first use, and again whenever it must. While no server is there, calls fail at
// once with [ReasonUnavailable].
//
// For a cluster, addr lists nodes with commas between them. The client uses one,
// chosen at random, and moves on when that one is unavailable.
func New(addr string, opts ...Option) (*Client, error) {
	s := settings{onDisconnect: func(error) {}}
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return nil, err
		}
	}
	nodes, err := newNodes(addr, &s)
	if err != nil {
		return nil, err
	}
	c := &Client{addr: addr, metadata: s.metadata, nodes: nodes, onDisconnect: s.onDisconnect}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c, nil
}

// Close ends every call, publisher, subscription and consumer with [ErrClosed],
// without flushing, and releases the connection. Closing again does nothing.
func (c *Client) Close() error {
	c.closing.Lock()
	defer c.goroutines.Wait()
	defer c.closing.Unlock()
	if c.ctx.Err() != nil {
		return nil
	}
	c.cancel(ErrClosed)
	return c.nodes.close()
}

// start runs task in a goroutine that Close waits for. On a closed client, where
// any stream fails at once, it runs the task to its end instead.
func (c *Client) start(task func()) {
	c.closing.Lock()
	open := c.ctx.Err() == nil
	if open {
		c.goroutines.Go(task)
	}
	c.closing.Unlock()
	if !open {
		task()
	}
}

// outgoing adds the metadata that every call carries.
func (c *Client) outgoing(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, c.metadata...)
}
