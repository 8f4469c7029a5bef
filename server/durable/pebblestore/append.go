package pebblestore

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

const (
	// A chunk ends before it would pass either limit. Larger ones save little, and
	// are kept whole for as long as one of their messages is pending.
	chunkBytes    = 32 << 10
	chunkMessages = 1024

	// MaxCopyBytes limits one message's size times the number of durables that it
	// matches, because all of its copies are in memory for one atomic write.
	MaxCopyBytes = 256 << 20
)

// A chunk is consecutive messages of one queue, on their way to one key.
type chunk struct {
	id, last uint64
	count    int
	packed   []byte

	// Set by the committer.
	original *chunk // the first of its group with the same messages, perhaps itself
	twins    int    // the others that have this as their original
	body     uint64 // the number of the body that they share
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// push adds a packed message of the given size to the open group.
func (q *queue) push(packed []byte, size int) {
	var c *chunk
	if len(q.chunks) > 0 {
		c = q.chunks[len(q.chunks)-1]
	}
	if c == nil || c.count == chunkMessages || len(c.packed)+len(packed) > chunkBytes {
		c = chunks.Get().(*chunk)
		*c = chunk{id: q.id, packed: c.packed[:0]}
		q.chunks = append(q.chunks, c)
		q.store.open.join(q)
	}
	c.packed = append(c.packed, packed...)
	c.last = q.tail.sequence
	c.count++
	q.tail.advance(size)
	q.store.open.bytes += len(packed)
}

// An appender is the memory that a call of Append reuses.
type appender struct {
	matches durable.Matches[*queue]
	packed  []byte
}

var appenders = sync.Pool{New: func() any { return new(appender) }}

// Append implements [durable.Store].
func (s *Store) Append(msgs []hub.Message, skip []bool) durable.Commit {
	if s.routes.Empty() {
		return nil
	}
	a := appenders.Get().(*appender)
	defer appenders.Put(a)
	var result *commit
	for start, end := range durable.Runs(msgs, skip) {
		queues := s.routes.Match(msgs[start].Channel, &a.matches)
		if len(queues) == 0 {
			continue
		}
		s.mu.Lock()
		if result == nil {
			result = &commit{Outcomes: durable.NewOutcomes(len(msgs))}
			s.measureDisk()
		}
		for i := start; i < end; i++ {
			a.packed = hub.AppendMessage(a.packed[:0], &msgs[i])
			s.enqueue(queues, a.packed, msgs[i].Size(), result, i)
		}
		s.mu.Unlock()
	}
	if result == nil {
		return nil
	}
	s.mu.Lock()
	s.wakeCommitter()
	s.mu.Unlock()
	return result
}

// enqueue adds a message to all of queues or to none, and records that as the
// result's outcome i. It waits while too much is on its way to the disk.
func (s *Store) enqueue(queues []*queue, packed []byte, size int, result *commit, i int) {
	for s.full() && s.err == nil {
		s.wakeCommitter()
		s.room.Wait()
		s.measureDisk()
	}
	var copies int32
	var first *queue
	for _, q := range queues {
		if q.deleted {
			continue
		}
		if !q.fits(size) {
			result.Refuse(i, cmp.Or(q.stuck, durable.QueueFull(q.settings.Name, q.limit)))
			return
		}
		if copies++; first == nil {
			first = q
		}
	}
	switch bytes := int64(copies) * int64(len(packed)); {
	case copies == 0:
	case s.err != nil:
		result.Refuse(i, s.err)
	case bytes > MaxCopyBytes:
		result.Refuse(i, fmt.Errorf("%w: a message of %d bytes matches %d durables, and its copies may take at most %d bytes",
			durable.ErrLimit, len(packed), copies, MaxCopyBytes))
	case !s.disk.reserve(bytes):
		result.Refuse(i, diskFullError{first.settings.Name})
	default:
		for _, q := range queues {
			if !q.deleted {
				q.push(packed, size)
			}
		}
		result.Accept(i, int(copies))
		result.group = s.open
	}
}

func (q *queue) fits(size int) bool {
	if q.settings.DropOldest && q.stuck == nil {
		return int64(size) <= q.limit
	}
	return q.backlogBytes()+int64(size) <= q.limit
}

// A diskFullError makes its text only if it is read, as [durable.QueueFull] does.
type diskFullError struct{ name string }

func (e diskFullError) Unwrap() error { return durable.ErrFull }

func (e diskFullError) Error() string {
	return durable.Errorf(durable.ErrFull, e.name, "is on a nearly full disk, where %d bytes must stay free", MinFreeBytes).Error()
}

// A commit is the result of one Append.
type commit struct {
	durable.Outcomes
	group *group // has the last stored message; groups reach the disk in order
}

func (c *commit) Wait(ctx context.Context) error {
	return c.group.wait(ctx)
}
