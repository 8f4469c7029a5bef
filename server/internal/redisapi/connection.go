package redisapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/internal/direct"
	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/intake"
)

const (
	// authTimeout is how long a client may stay without credentials.
	authTimeout = 10 * time.Second
	// farewellTimeout is how long a client has to read the last that it is sent.
	farewellTimeout = time.Minute
	// hangUpTimeout is how long a client that is not behind has to close first.
	hangUpTimeout = 250 * time.Millisecond
)

// A connection is one client. Its fields belong to the goroutine that reads it,
// but replies and sender pass to the pipeline from submit until drain.
type connection struct {
	server *Server
	id     int
	socket net.Conn
	conn   net.Conn // the socket, or TLS over it
	direct net.Conn // conn, with direct calls if it is the socket

	ended    context.Context // the cause is why no more commands are obeyed
	cancel   context.CancelCauseFunc
	stopping sync.Mutex // orders the interruption of a read before the farewell's deadlines

	input   input
	parser  parser
	account *intake.Account
	counted int  // in the account, beside the buffers that batches have taken
	greeted bool // a command has come

	caller       *broker.Caller // nil until the client has authenticated
	authDeadline time.Time      // zero from then on
	pipeline     *broker.Pipeline
	unwatch      func() bool // stops watching the pipeline
	batch        *batch      // the publishes that have yet to be submitted
	submitted    bool        // since the last drain
	draining     atomic.Bool // the reader is waiting, and will send the answers itself

	replies       replies
	sender        *sender // nil while the connection writes its own replies
	holding       bool    // messages wait for the end of the current command
	subscriptions int

	name, library string
	repliesOff    bool
	skipNextReply bool
	transaction   *transaction // from MULTI until EXEC
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{
		server: s, id: int(s.lastID.Add(1)), socket: socket, conn: socket,
		// A command's name and subcommand come on top of the names in it.
		parser:  parser{maxBytes: s.config.MaxRequestBytes, maxArgs: max(s.config.MaxRequestItems+2, maxStrangerArgs)},
		replies: replies{protocol: resp2},
	}
	if s.config.TLS != nil {
		c.conn = tls.Server(socket, s.config.TLS)
	}
	c.direct = direct.Wrap(c.conn)
	c.ended, c.cancel = context.WithCancelCause(context.Background())
	c.account = s.config.Intake.Open(c.evict)
	return c
}

func (c *connection) serve() {
	s := c.server
	s.clients.Add(1)
	defer s.clients.Add(-1)
	defer c.socket.Close()
	defer context.AfterFunc(s.open, func() { _ = c.socket.Close() })()
	defer context.AfterFunc(s.broker.Context(), func() { c.end(broker.ErrShuttingDown) })()
	detectLoss(c.socket)

	if c.handshake() {
		c.guard(c.converse)
		c.guard(c.farewell)
	}
}

func (c *connection) handshake() bool {
	secure, ok := c.conn.(*tls.Conn)
	if !ok {
		return true
	}
	ctx, cancel := context.WithTimeout(c.ended, authTimeout)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if err != nil {
		c.server.config.Logger.Debug("a TLS handshake failed", "address", c.address(), "error", err)
	}
	return err == nil
}

func (c *connection) address() string { return c.socket.RemoteAddr().String() }

// guard keeps a panic to the connection that met it.
func (c *connection) guard(work func()) {
	defer func() {
		if value := recover(); value != nil {
			c.end(errorf("%v", c.server.broker.Recovered(value)))
		}
	}()
	work()
}

// end stops the obeying of commands, from any goroutine. The first cause stands.
func (c *connection) end(cause error) {
	c.stopping.Lock()
	defer c.stopping.Unlock()
	if c.ended.Err() == nil {
		c.cancel(cause)
		c.account.Close()
		_ = c.conn.SetReadDeadline(time.Unix(1, 0))
	}
}

// converse obeys commands until the connection has ended.
func (c *connection) converse() {
	c.logInAsConnected()
	var r request
	for c.fill() {
		for c.ended.Err() == nil {
			rest, complete, err := c.parser.parse(c.input.unread, &r)
			if c.input.unread = rest; err != nil {
				c.publishNow()
				c.end(err)
			}
			if !complete {
				break
			}
			c.obey(&r)
		}
		r = request{}
		c.parser.shrink()
		c.publishSoon()
	}
}

// farewell sends what is left and then why the connection has ended.
func (c *connection) farewell() {
	c.end(errHungUp) // waits for the call that came first
	c.drain()
	unknown := c.closePipeline()
	c.input.release()
	c.parser, c.transaction = parser{}, nil
	deadline := time.Now().Add(farewellTimeout)
	_ = c.conn.SetDeadline(deadline)
	setUserTimeout(c.socket, farewellTimeout)

	// Input is discarded meanwhile: a client may be unable to read until it has
	// written, and closing with input unread would destroy what is on its way out.
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = io.Copy(io.Discard, c.conn)
	}()
	defer func() { <-hungUp }()

	cause := context.Cause(c.ended)
	// The kernel may hold much that a subscriber has yet to read, with the reason last.
	behind := c.sender != nil
	if c.sender != nil {
		c.flush()
		cause = c.dismissSender(cause)
	}
	c.replies.muted = false
	c.replies.fail(cmp.Or(unknown, cause)) // an unanswered PUBLISH takes this for its reply
	if last := c.replies.bytes(); len(last) > 0 {
		_, _ = c.conn.Write(last)
	}
	if half, ok := c.conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	if behind && broker.AsError(cause) != nil {
		select {
		case <-hungUp:
		case <-c.server.broker.Context().Done():
			c.awaitSent(hungUp)
		}
	}
	_ = c.conn.SetReadDeadline(time.Now().Add(hangUpTimeout))
}

// awaitSent waits until the kernel holds nothing that closing could destroy.
func (c *connection) awaitSent(hungUp <-chan struct{}) {
	for unsentBytes(c.socket) > 0 {
		select {
		case <-hungUp:
			return
		case <-time.After(hangUpTimeout / 5):
		}
	}
}
