package redisapi

import (
	"sync"
	"unsafe"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/bufpool"
	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/intake"
)

// A batch is consecutive PUBLISHes, and the read buffer that they point into.
type batch struct {
	messages []hub.Message
	buffer   *[]byte         // nil if the reader still has it
	account  *intake.Account // that counts the buffer
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) release() {
	if b.buffer != nil {
		b.account.Add(-int64(cap(*b.buffer)))
		bufpool.Put(b.buffer)
	}
	clear(b.messages)
	*b = batch{messages: b.messages[:0]}
	batches.Put(b)
}

func isPublish(args [][]byte) bool { return len(args) == 3 && is(args[0], "publish") }

// gather adds a PUBLISH to the batch. Its arguments must last until that is submitted.
func (c *connection) gather(args [][]byte) {
	if c.batch == nil {
		c.batch = batches.Get().(*batch)
	}
	channel := unsafe.String(unsafe.SliceData(args[1]), len(args[1]))
	c.batch.messages = append(c.batch.messages, hub.Message{Channel: channel, Payload: args[2]})
}

// publish is PUBLISH where it cannot join those around it.
func (c *connection) publish(args [][]byte) error {
	c.withoutMessages(func() {
		c.gather(args)
		c.publishNow()
	})
	return nil
}

// publishNow returns once every PUBLISH so far has its reply.
func (c *connection) publishNow() {
	if c.batch != nil {
		c.draining.Store(true)
		c.submit()
	}
	c.drain()
}

// publishSoon ends the work on one read. Every reply so far gets sent, but the next
// read need not wait for the disk.
func (c *connection) publishSoon() {
	switch {
	case c.batch != nil:
		c.batch.buffer, c.batch.account = c.input.move(c.input.room()), c.account
		c.counted -= cap(*c.batch.buffer)
		c.account.Completed()
		c.submit()
	case !c.submitted:
		c.flush()
	}
}

func (c *connection) submit() {
	b := c.batch
	c.batch, c.submitted = nil, true
	if err := c.pipeline.Submit(&broker.Batch{Messages: b.messages, Release: b.release}); err != nil {
		c.end(err)
	}
}

func (c *connection) drain() {
	if c.submitted {
		c.pipeline.Drain()
		c.draining.Store(false)
		c.submitted = false
	}
}

// answer is called by the pipeline, on any goroutine.
func (c *connection) answer(published *broker.Batch) error {
	if c.sender != nil && c.server.broker.Context().Err() != nil {
		// The mailbox takes no more replies, and the farewell would pass for a refusal.
		return broker.ErrOverdue
	}
	for i, receivers := range published.Receivers {
		if refusal := published.Refusal(i); refusal != nil {
			c.replies.fail(refusal)
		} else {
			c.replies.integer(int(receivers))
		}
	}
	if !c.draining.Load() {
		c.flush()
	}
	return nil
}
