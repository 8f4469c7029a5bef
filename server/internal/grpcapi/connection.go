package grpcapi

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/pubsub/pubsub/internal/direct"
	"github.com/pubsub/pubsub/server/internal/broker"
)

const (
	// abandonAfter is how long an ended stream's last bytes may go unread before
	// they count against maxAbandonedBytes.
	abandonAfter      = time.Second
	maxAbandonedBytes = 16 << 20
	// streamOverheadBytes is what a stream holds beside its unsent bytes.
	streamOverheadBytes = 32 << 10
)

// A handshaker gives each connection its meter, and its state as the AuthInfo of its
// peer. Wrapping the listener's net.Conn would turn off TCP_USER_TIMEOUT, and a stats
// handler would slow every call.
type handshaker struct {
	credentials.TransportCredentials
	server *Server
}

func (h handshaker) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c := &connection{server: h.server, socket: socket, address: socket.RemoteAddr().String(), source: h.server.broker.NewSource()}
	// gRPC tells nobody to go away until every silent client has greeted it or been
	// closed. One that has made no call has nothing to lose.
	unwatch := context.AfterFunc(h.server.broker.Context(), func() {
		if !c.used.Load() {
			_ = socket.Close()
		}
	})
	time.AfterFunc(handshakeTimeout, func() { unwatch() })

	conn, info, err := h.TransportCredentials.ServerHandshake(direct.Wrap(socket))
	if err != nil {
		return nil, nil, err
	}
	c.AuthInfo = info
	c.meter = newMeter(conn, h.server.config.Intake.Open(func(held, limit int64) {
		c.drop("closed a connection that held the most of unhandled requests when all together passed the limit", "bytes", held, "limit", limit)
	}))
	return c.meter, c, nil
}

func (h handshaker) Clone() credentials.TransportCredentials {
	return handshaker{h.TransportCredentials.Clone(), h.server}
}

// A connection is what the calls on one socket share.
type connection struct {
	credentials.AuthInfo
	server  *Server
	socket  net.Conn
	meter   *meter
	address string
	source  broker.Source // of its unary calls
	calls   atomic.Int32
	used    atomic.Bool // there has been a call
	dropped atomic.Bool

	mu        sync.Mutex
	abandoned []*atomic.Int64 // the unsent bytes of streams that have ended
}

func connectionOf(ctx context.Context) *connection {
	p, _ := peer.FromContext(ctx)
	return p.AuthInfo.(*connection)
}

// enter admits a call, which must then leave.
func (c *connection) enter() error {
	c.used.Store(true)
	if limit := c.server.config.MaxStreams; int(c.calls.Add(1)) > limit {
		c.leave()
		return broker.Errorf(broker.LimitReached, "too many streams on this connection; the limit is %d", limit)
	}
	return nil
}

func (c *connection) leave() { c.calls.Add(-1) }

// closed reports whether the socket is. Once greeted, gRPC sets no deadline to disturb.
func (c *connection) closed() bool {
	return c.dropped.Load() || c.socket.SetWriteDeadline(time.Time{}) != nil
}

// drop closes the connection, and logs why.
func (c *connection) drop(message string, fields ...any) {
	c.meter.account.Close()
	if !c.dropped.Swap(true) && c.socket.Close() == nil {
		c.server.config.Logger.Warn(message, append([]any{"address", c.address}, fields...)...)
	}
}

// abandon keeps watch on a stream that has ended. The transport holds its bytes
// until the client reads them or the connection closes, so a client that leaves
// too many unread loses the connection.
func (c *connection) abandon(unsent *atomic.Int64) {
	c.server.unread.track(c, unsent)
	time.AfterFunc(abandonAfter, func() {
		// At shutdown, readers have the whole of the grace period.
		if unsent.Load() == 0 || c.server.broker.Context().Err() != nil {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.abandoned = slices.DeleteFunc(append(c.abandoned, unsent), func(n *atomic.Int64) bool { return n.Load() == 0 })
		var held int64
		for _, n := range c.abandoned {
			held += n.Load() + streamOverheadBytes
		}
		if held > maxAbandonedBytes {
			c.drop("closed a connection that left ended streams unread", "streams", len(c.abandoned), "bytes", held, "limit", maxAbandonedBytes)
		}
	})
}
