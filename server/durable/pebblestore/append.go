package pebblestore

import (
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
	for start, end := 0, 0; start < len(msgs); start = end {
		if end++; skip != nil && skip[start] {
			continue
		}
		// A run of messages on one channel is matched and locked for once.
		for end < len(msgs) && msgs[end].Channel == msgs[start].Channel && (skip == nil || !skip[end]) {
			end++
		}
		queues := s.routes.Match(msgs[start].Channel, &a.matches)
		if len(queues) == 0 {
			continue
		}
		s.mu.Lock()
		if result == nil {
			result = &commit{stored: make([]int32, len(msgs))}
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
	signal(s.work)
	return result
}

// enqueue adds a message to all of queues or to none, and records that as the
// result's outcome i. It waits while the open group is full.
func (s *Store) enqueue(queues []*queue, packed []byte, size int, result *commit, i int) {
	for s.open.full() && s.err == nil {
		signal(s.work)
		s.sealed.Wait()
		s.measureDisk()
	}
	var copies int32
	var first *queue
	for _, q := range queues {
		if q.deleted {
			continue
		}
		if !q.fits(size) {
			result.refuse(i, refusal{kind: queueFull, name: q.settings.Name, limit: q.limit})
			return
		}
		if copies++; first == nil {
			first = q
		}
	}
	switch bytes := int64(copies) * int64(len(packed)); {
	case copies == 0:
	case s.err != nil:
		result.refuse(i, s.err)
	case bytes > MaxCopyBytes:
		result.refuse(i, fmt.Errorf("%w: a message of %d bytes matches %d durables, and its copies may take at most %d bytes",
			durable.ErrLimit, len(packed), copies, MaxCopyBytes))
	case !s.disk.reserve(bytes):
		result.refuse(i, refusal{kind: diskFull, name: first.settings.Name, limit: s.disk.floor})
	default:
		for _, q := range queues {
			if !q.deleted {
				q.push(packed, size)
			}
		}
		result.stored[i], result.group = copies, s.open
	}
}

func (q *queue) fits(size int) bool {
	if q.settings.DropOldest {
		return int64(size) <= q.limit
	}
	return q.backlogBytes()+int64(size) <= q.limit
}

// A refusal is a [durable.ErrFull] whose text is made only if it is read, since
// a full queue may refuse millions of messages a second.
type refusal struct {
	kind  refusalKind
	name  string
	limit int64
}

type refusalKind int

const (
	queueFull refusalKind = iota
	diskFull
)

func (r refusal) Unwrap() error { return durable.ErrFull }

func (r refusal) Error() string {
	if r.kind == diskFull {
		return durable.Errorf(durable.ErrFull, r.name, "is on a nearly full disk, where %d bytes must stay free", r.limit).Error()
	}
	return durable.Errorf(durable.ErrFull, r.name, "has no room for the message within its limit of %d bytes", r.limit).Error()
}

// A commit is the result of one Append.
type commit struct {
	group   *group // has the last stored message; groups reach the disk in order
	stored  []int32
	refused []error // nil until one is
}

func (c *commit) refuse(i int, err error) {
	if c.refused == nil {
		c.refused = make([]error, len(c.stored))
	}
	c.refused[i] = err
}

func (c *commit) Wait(ctx context.Context) error {
	return c.group.wait(ctx)
}

func (c *commit) Outcome(i int) (stored int, err error) {
	if c.refused != nil {
		err = c.refused[i]
	}
	return int(c.stored[i]), err
}
