package hub

import (
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/internal/bufpool"
)

// A Chunk is a run of whole encoded events, possibly shared by many subscribers.
type Chunk struct {
	buffer *[]byte
	queued atomic.Int32 // mailboxes that hold it
	owners atomic.Int32 // those, and readers that have yet to release it
}

var chunks = sync.Pool{New: func() any { return new(Chunk) }}

// Bytes returns the events, which must not be changed.
func (c *Chunk) Bytes() []byte { return *c.buffer }

// Release lets the chunk's memory be used again. Call it at most once, when done
// with the bytes. A chunk that is never released is garbage collected.
func (c *Chunk) Release() {
	if c.owners.Add(-1) == 0 {
		bufpool.Put(c.buffer)
		c.buffer = nil
		chunks.Put(c)
	}
}

// newChunk counts buffer against the hub's total, until the caller and all that
// share the chunk have dequeued it.
func (h *Hub) newChunk(buffer *[]byte) *Chunk {
	c := chunks.Get().(*Chunk)
	c.buffer = buffer
	c.queued.Store(1)
	c.owners.Store(1)
	if h.buffered.Add(int64(cap(*buffer))) > h.options.TotalBufferBytes {
		h.overfull.Store(true)
	}
	return c
}

func (c *Chunk) share() {
	c.queued.Add(1)
	c.owners.Add(1)
}

// dequeue returns the bytes to take off the hub's total: none, until the last
// mailbox lets go.
func (c *Chunk) dequeue() int64 {
	if c.queued.Add(-1) > 0 {
		return 0
	}
	return int64(cap(*c.buffer))
}

func (h *Hub) discard(c *Chunk) {
	if freed := c.dequeue(); freed > 0 {
		h.buffered.Add(-freed)
	}
	c.Release()
}
