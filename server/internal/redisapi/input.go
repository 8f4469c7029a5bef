package redisapi

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"github.com/pubsub/pubsub/internal/bufpool"
	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/intake"
)

const (
	// maxReadBytes bounds a batch. Large reads pay in every throughput benchmark.
	maxReadBytes = 256 << 10
	// idleAfter is how long a read may wait with more than the smallest buffer.
	idleAfter = time.Second
)

var errAuthTimeout = broker.Errorf(broker.Unauthenticated, "the connection did not authenticate within %s", authTimeout)

// An input is a pooled read buffer, as large as the last read suggests.
type input struct {
	buffer   *[]byte // nil if a batch has taken it
	unread   []byte  // the end of what was read; its capacity is the room that is left
	lastRead int
	deadline time.Time // as last set
}

// move puts the unread bytes in a new buffer, and returns the old one.
func (in *input) move(room int) (old *[]byte) {
	old, in.buffer = in.buffer, bufpool.Get(len(in.unread)+room)
	in.unread = append((*in.buffer)[:0], in.unread...)
	return old
}

// room is how much the next read should be able to take.
func (in *input) room() int { return min(max(4*in.lastRead, bufpool.MinSize/2), maxReadBytes) }

// prepare makes room for a read. A buffer that is already about right is kept, so
// that a long command is copied only as often as its size doubles.
func (in *input) prepare() {
	room, held := in.room(), len(in.unread)
	if in.buffer != nil && cap(in.unread)-held >= room && cap(*in.buffer) <= 4*(held+room) {
		return
	}
	if old := in.move(max(room, held)); old != nil {
		bufpool.Put(old)
	}
}

func (in *input) release() {
	if in.buffer != nil {
		bufpool.Put(in.buffer)
	}
	*in = input{}
}

// makeRoom prepares the input for a read, within the budget of all connections.
func (c *connection) makeRoom() {
	if in := &c.input; c.account.Crowded() {
		in.lastRead = min(in.lastRead, bufpool.MinSize)
		if len(in.unread) <= intake.Allowance { // shrinking may save it from waiting
			c.prepare()
		}
		c.account.Wait()
	}
	c.prepare()
}

// prepare counts what the reader holds once it has made room.
func (c *connection) prepare() {
	c.input.prepare()
	held := cap(*c.input.buffer) + cap(c.parser.spans)*int(unsafe.Sizeof(span{}))
	if c.transaction != nil {
		held += c.transaction.bytes
	}
	c.account.Add(int64(held - c.counted))
	c.counted = held
}

func (c *connection) evict(held, limit int64) {
	c.server.config.Logger.Warn("closed a connection that held the most of unhandled requests when all together passed the limit",
		"address", c.address(), "bytes", held, "limit", limit)
	c.end(broker.Errorf(broker.LimitReached, "unfinished commands hold more than the server's limit of %d bytes, and this connection's hold the most", limit))
}

// fill waits for more input, and reports false once the connection has ended.
func (c *connection) fill() bool {
	in := &c.input
	for {
		c.makeRoom()
		deadline := c.authDeadline
		if deadline.IsZero() && in.room() > bufpool.MinSize {
			deadline = time.Now().Add(idleAfter)
		}
		if !deadline.Equal(in.deadline) {
			in.deadline = deadline
			_ = c.conn.SetReadDeadline(deadline)
		}
		if c.ended.Err() != nil { // only now, or the deadline could undo an interruption
			return false
		}
		held := len(in.unread)
		n, err := c.direct.Read(clip(in.unread[held:cap(in.unread)], maxReadBytes))
		in.unread, in.lastRead = in.unread[:held+n], n
		switch {
		case n > 0:
			return true
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			c.end(errHungUp)
		case err != nil && c.caller == nil:
			c.end(errAuthTimeout)
		}
	}
}
