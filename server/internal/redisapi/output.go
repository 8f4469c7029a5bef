package redisapi

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/direct"
	"github.com/pubsub/pubsub/server/internal/broker"
)

const (
	// flushBytes is how many replies may gather before they are sent.
	flushBytes = 64 << 10
	// maxWriteBytes is the most that a sender writes at once, unless a chunk is larger.
	maxWriteBytes = 256 << 10
)

// A sender is the goroutine that writes a connection's mailbox to it.
type sender struct {
	subscriber *broker.Subscriber
	unwatch    func() bool
	done       chan error // why it stopped
}

// flush sends or queues the replies so far. Those that it cannot, it leaves for the
// farewell, having ended the connection.
func (c *connection) flush() {
	unsent := c.replies.bytes()
	switch {
	case len(unsent) == 0:
	case c.sender != nil:
		c.sender.subscriber.Write(unsent)
		c.replies.clear()
	case c.caller == nil: // a stranger gets no mailbox
		_ = c.conn.SetWriteDeadline(c.authDeadline)
		if _, err := c.conn.Write(unsent); err != nil {
			c.end(errHungUp)
		}
		_ = c.conn.SetWriteDeadline(time.Time{})
		c.replies.clear()
	default:
		if n := c.tryWrite(unsent); n < len(unsent) {
			*c.replies.buffer = unsent[:copy(unsent, unsent[n:])]
			c.startSender()
		} else {
			c.replies.clear()
		}
	}
}

// tryWrite writes what the connection takes at once: nothing, unless it is a bare socket.
func (c *connection) tryWrite(data []byte) int {
	if socket, ok := c.direct.(direct.Conn); ok {
		return socket.TryWrite(data)
	}
	return 0
}

func (c *connection) peer() broker.Peer {
	return broker.Peer{Client: cmp.Or(c.name, c.library), Address: c.address(), Protocol: "redis"}
}

// startSender gives the connection a mailbox, or else ends it.
func (c *connection) startSender() bool {
	subscriber, err := c.caller.NewSubscriber(c.peer(), c.replies.protocol)
	if err != nil {
		c.end(err)
		return false
	}
	if c.holding {
		subscriber.Hold()
	}
	ended := subscriber.Context()
	s := &sender{
		subscriber: subscriber,
		unwatch:    context.AfterFunc(ended, func() { c.end(context.Cause(ended)) }),
		done:       make(chan error, 1),
	}
	// The replies so far may start mid-frame, so they stay out of reach of a cut.
	first := c.replies.bytes()
	c.sender, c.replies.buffer = s, nil
	go func() {
		err := errHungUp
		defer func() { s.done <- err }()
		c.guard(func() { err = c.send(subscriber, first) })
	}()
	return true
}

// send writes first and then the mailbox, and returns why that ended.
func (c *connection) send(mailbox *broker.Subscriber, first []byte) (err error) {
	var (
		chunks          []*hub.Chunk
		vector, pending net.Buffers
	)
	if len(first) > 0 {
		_, err = c.conn.Write(first)
	}
	for err == nil {
		if chunks, err = mailbox.Take(chunks[:0], maxWriteBytes); err != nil {
			return err
		}
		if len(chunks) == 0 {
			<-mailbox.Ready()
			continue
		}
		vector = vector[:0]
		for _, chunk := range chunks {
			vector = append(vector, chunk.Bytes())
		}
		pending = vector // WriteTo consumes it
		_, err = pending.WriteTo(c.conn)
		for _, chunk := range chunks {
			chunk.Release()
		}
		clear(chunks)
	}
	c.end(errHungUp)
	return errHungUp
}

// dismissSender waits until the mailbox has been sent, and closes it. It returns
// cause, or else whatever ended the mailbox or the writing sooner.
func (c *connection) dismissSender(cause error) error {
	s := c.sender
	c.sender, c.subscriptions = nil, 0
	defer s.subscriber.Close()
	s.unwatch()
	// The broker would record a refusal as a cut of its own.
	s.subscriber.Finish(errDismissed)
	if err := <-s.done; !errors.Is(err, errDismissed) {
		return err
	}
	return cause
}

var errDismissed = errors.New("the mailbox is no longer needed")

// withoutMessages runs a command whose reply no message may precede or split.
func (c *connection) withoutMessages(run func()) {
	if c.holding {
		run()
		return
	}
	if c.holding = true; c.sender != nil {
		c.sender.subscriber.Hold()
	}
	run()
	if c.holding = false; c.sender != nil {
		c.flush()
		c.sender.subscriber.Release()
	}
}
