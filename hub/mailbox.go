package hub

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/internal/bufpool"
)

// How far a mailbox lags. Publishers read this without its lock.
const (
	lagNone     int32 = iota
	lagTrailing       // a group prefers another member
	lagBehind         // publishers wait
	lagEnded
)

const (
	// trailingBytes is the backlog past which a mailbox trails.
	trailingBytes = 256 << 10
	// maxTailBytes caps the chunks that small events are copied into.
	maxTailBytes = 32 << 10
)

// A mailbox is a bounded queue of encoded events, with one reader.
type mailbox struct {
	hub   *Hub
	ready chan struct{}
	lag   atomic.Int32

	mu      sync.Mutex
	encoder Encoder
	queue   []*Chunk
	tail    *[]byte // the last chunk's buffer, if it is ours to append to
	holding bool    // messages go to held
	held    []byte  // messages that will follow what the subscriber writes meanwhile
	backlog int     // bytes in queue and held
	lent    int64   // memory that the reader has, still in the hub's total
	asleep  bool    // the reader found nothing, and nobody has undertaken to wake it
	idle    bool    // the reader has taken nothing since it found nothing
	excused bool    // the reader is waiting for something other than its client
	movedAt time.Duration
	room    chan struct{} // closed when the mailbox is no longer behind
	delays  budget        // the waiting that it has caused
	err     error         // why it ended
}

// An outcome tells whoever added to a mailbox what is left to do, once they hold
// no lock.
type outcome uint8

const (
	queued       outcome = iota
	queuedAsleep         // wake the reader
	overflowed           // the mailbox has just ended: detach its subscriber
	refused              // it had ended before
)

func (m *mailbox) deliver(p *parcel) outcome {
	m.mu.Lock()
	result := refused
	if m.err == nil {
		e := p.encode(m.encoder)
		if m.holding && m.backlog+len(e.bytes) <= m.hub.options.BufferBytes {
			result = m.hold(e.bytes)
		} else {
			result = m.add(e.bytes, e.chunk)
		}
	}
	m.mu.Unlock()
	return result
}

// write adds the events that encode appends.
func (m *mailbox) write(encode func(Encoder, []byte) []byte) (outcome, int) {
	scratch := bufpool.Get(0)
	defer bufpool.Put(scratch)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return refused, 0
	}
	events := encode(m.encoder, *scratch)
	return m.add(events, nil), len(events)
}

// add queues events: by sharing their chunk if they have one, or else by copying.
func (m *mailbox) add(events []byte, shared *Chunk) outcome {
	if limit := m.hub.options.BufferBytes; m.backlog+len(events) > limit {
		m.endLocked(fmt.Errorf("%w: it fell behind by more than its buffer of %d bytes", ErrSlowConsumer, limit), true)
		return overflowed
	}
	if shared != nil {
		shared.share()
		m.queue, m.tail = append(m.queue, shared), nil
	} else {
		if m.tail == nil || len(events) > cap(*m.tail)-len(*m.tail) {
			m.newTail(len(events))
		}
		*m.tail = append(*m.tail, events...)
	}
	m.backlog += len(events)
	m.updateLag()
	if m.asleep {
		m.asleep = false
		return queuedAsleep
	}
	return queued
}

func (m *mailbox) hold(events []byte) outcome {
	m.held = append(m.held, events...)
	m.backlog += len(events)
	m.updateLag()
	return queued
}

// release queues what was held, which has been counted and so cannot overflow.
func (m *mailbox) release() outcome {
	held := m.held
	m.holding, m.held = false, nil
	if len(held) == 0 {
		return queued
	}
	m.backlog -= len(held)
	return m.add(held, nil)
}

func (m *mailbox) newTail(size int) {
	if m.tail != nil {
		size = max(size, min(2*cap(*m.tail), maxTailBytes))
	}
	m.tail = bufpool.Get(size)
	*m.tail = (*m.tail)[:0]
	m.queue = append(m.queue, m.hub.newChunk(m.tail))
}

func (m *mailbox) take(dst []*Chunk, limit int) ([]*Chunk, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.repay()
	m.idle = len(m.queue) == 0
	if m.idle {
		m.asleep = true
		return dst, m.err
	}
	count, size := 0, 0
	for _, c := range m.queue {
		if count > 0 && size+len(c.Bytes()) > limit {
			break
		}
		count++
		size += len(c.Bytes())
		m.lent += c.dequeue()
	}
	dst = append(dst, m.queue[:count]...)
	clear(m.queue[:count])
	if count < len(m.queue) {
		m.queue = m.queue[count:]
	} else {
		m.queue, m.tail = m.queue[:0], nil
	}
	m.backlog -= size
	m.movedAt = m.hub.now()
	if m.err == nil {
		m.updateLag()
	}
	return dst, nil
}

func (m *mailbox) repay() {
	if m.lent > 0 {
		m.hub.buffered.Add(-m.lent)
		m.lent = 0
	}
}

// updateLag puts a mailbox behind at half its buffer, or as soon as it trails if
// the hub's memory is half gone.
func (m *mailbox) updateLag() {
	lag := lagNone
	switch options := &m.hub.options; {
	case m.backlog > options.BufferBytes/2:
		lag = lagBehind
	case m.backlog > trailingBytes:
		lag = lagTrailing
		if m.hub.buffered.Load() > options.TotalBufferBytes/2 {
			lag = lagBehind
		}
	}
	if lag != m.lag.Load() {
		m.setLag(lag)
	}
}

func (m *mailbox) setLag(lag int32) {
	if m.lag.Swap(lag) == lagBehind {
		m.hub.behind.Add(-1)
		close(m.room)
	}
	if lag == lagBehind {
		m.hub.behind.Add(1)
		m.room = make(chan struct{})
		if m.idle {
			m.movedAt = m.hub.now() // the reader has had no chance to move yet
		}
	}
}

// end refuses all further events, and discards those that wait if asked to. The
// first cause stands, unless its promise of a whole queue is broken by discarding.
func (m *mailbox) end(cause error, discard bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endLocked(cause, discard)
}

func (m *mailbox) endLocked(cause error, discard bool) {
	m.release()
	if m.err == nil || discard && len(m.queue) > 0 {
		m.err = cause
	}
	if discard {
		for _, c := range m.queue {
			m.hub.discard(c)
		}
		m.queue, m.tail, m.backlog = nil, nil, 0
		m.repay()
	}
	m.setLag(lagEnded)
	m.wake()
}

func (m *mailbox) wake() {
	select {
	case m.ready <- struct{}{}:
	default:
	}
}
