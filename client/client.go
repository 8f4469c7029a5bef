package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// A Client is a connection to a server. It is safe for concurrent use.
type Client struct {
	addr     string
	metadata []string
	conn     *grpc.ClientConn
	stub     pubsubv1.PubSubClient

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
func New(addr string, opts ...Option) (*Client, error) {
	if addr == "" {
		return nil, errors.New("the server's address is empty; give it as host:port")
	}
	var s settings
	for _, opt := range opts {
		if err := opt(&s); err != nil {
			return nil, err
		}
	}
	// The dialer gets the address as it is, and so resolves it anew each time.
	target := url.URL{Scheme: "passthrough", Path: "/" + addr}
	conn, err := grpc.NewClient(target.String(), append(transportOptions(), s.dialOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("server address %q: %w", addr, err)
	}
	c := &Client{addr: addr, metadata: s.metadata, conn: conn, stub: pubsubv1.NewPubSubClient(conn)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c, nil
}

// Close ends every call, publisher and subscription with [ErrClosed], without
// flushing, and releases the connection. Closing again does nothing.
func (c *Client) Close() error {
	c.closing.Lock()
	defer c.goroutines.Wait()
	defer c.closing.Unlock()
	if c.ctx.Err() != nil {
		return nil
	}
	c.cancel(ErrClosed)
	return c.conn.Close()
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

// openStream starts a bidirectional call, which lasts until ctx ends.
func (c *Client) openStream(ctx context.Context, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	description := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	return c.conn.NewStream(c.outgoing(ctx), description, method, opts...)
}
