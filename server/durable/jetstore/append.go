package jetstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

const (
	// chunkBytes is where a chunk ends, unless it has just one message.
	chunkBytes = partBytes
	// groupBytes is about the most that is written at once, and that waits meanwhile.
	groupBytes = 4 << 20
	// quarantine is how long publishes are refused after a group has failed. Their
	// publishers hear of it in that time, and send nothing to follow the gap.
	quarantine = time.Second
)

// A group is the messages of all publishers that are written together. One group
// is in flight at a time, which keeps each publisher's order through any retry.
type group struct {
	packed  []byte // each message once, however many durables it matches
	parcels []*parcel
	bytes   int // of all copies
	done    chan struct{}
	err     error
}

func newGroup() *group {
	return &group{done: make(chan struct{})}
}

// A parcel is a chunk that has yet to be written.
type parcel struct {
	queue   *queue
	name    string
	spans   []span // of the group's packed messages
	bytes   int
	content amount
}

type span struct{ start, end int }

func (g *group) add(queues []*queue, m *hub.Message, size int64) {
	start := len(g.packed)
	g.packed = hub.AppendMessage(g.packed, m)
	end := len(g.packed)
	for _, q := range queues {
		if q.settings == nil {
			continue
		}
		p := q.filling
		if p == nil || p.content.messages == chunkMessages || p.bytes+end-start > chunkBytes {
			p = &parcel{queue: q, name: q.settings.Name}
			q.filling, g.parcels = p, append(g.parcels, p)
		}
		if last := len(p.spans) - 1; last >= 0 && p.spans[last].end == start {
			p.spans[last].end = end
		} else {
			p.spans = append(p.spans, span{start, end})
		}
		p.bytes, p.content = p.bytes+end-start, p.content.plus(amount{1, size})
		q.reserved, g.bytes = q.reserved+size, g.bytes+end-start
	}
}

// batch returns as many parcels as make one atomic write, from the given one on.
func (g *group) batch(from int) (records []record) {
	bytes := 0
	// Half of the messages in a batch are left for the parts of large chunks.
	for _, p := range g.parcels[from:min(from+batchMessages/2, len(g.parcels))] {
		first := p.spans[0]
		value := g.packed[first.start:first.end:first.end]
		for _, span := range p.spans[1:] {
			value = append(value, g.packed[span.start:span.end]...)
		}
		records = append(records, record{kind: chunkKind, key: p.queue.key, value: value, content: p.content})
		if bytes += p.bytes; bytes >= groupBytes {
			break
		}
	}
	return records
}

var scratches = sync.Pool{New: func() any { return new(durable.Matches[*queue]) }}

// Append implements [durable.Store].
func (s *Store) Append(msgs []hub.Message, skip []bool) durable.Commit {
	if s.routes.Empty() {
		return nil
	}
	scratch := scratches.Get().(*durable.Matches[*queue])
	defer scratches.Put(scratch)
	var result *commit
	for start, end := range durable.Runs(msgs, skip) {
		queues := s.routes.Match(msgs[start].Channel, scratch)
		if len(queues) == 0 {
			continue
		}
		if result == nil {
			result = &commit{Outcomes: durable.NewOutcomes(len(msgs))}
		}
		s.mu.Lock()
		for i := start; i < end; i++ {
			s.enqueue(queues, &msgs[i], result, i)
		}
		s.mu.Unlock()
	}
	if result == nil {
		return nil
	}
	signal(s.appended)
	return result
}

// enqueue adds a message to all of queues or to none, and records that as the
// result's outcome i. It waits while the open group is full.
func (s *Store) enqueue(queues []*queue, m *hub.Message, result *commit, i int) {
	for s.open.bytes >= groupBytes && s.refusal == nil {
		signal(s.appended)
		s.sealed.Wait()
	}
	size, copies, name := int64(m.Size()), 0, ""
	for _, q := range queues {
		if q.settings == nil {
			continue
		}
		needed := size
		if !q.settings.DropOldest {
			needed += q.backlog().bytes + q.reserved
		}
		if copies, name = copies+1, q.settings.Name; needed > q.limit {
			result.Refuse(i, durable.QueueFull(name, q.limit))
			return
		}
	}
	switch {
	case copies == 0:
	case s.refusal != nil:
		result.Refuse(i, s.refusal)
	case !s.space.admits(size * int64(copies)):
		result.Refuse(i, s.space.refusal(name))
	default:
		s.space.reserved += size * int64(copies)
		s.open.add(queues, m, size)
		result.Accept(i, copies)
		if last := len(result.groups) - 1; last < 0 || result.groups[last] != s.open {
			result.groups = append(result.groups, s.open)
		}
	}
}

// commitGroups writes one group after another until the store is closing.
func (s *Store) commitGroups() {
	for open := true; open; {
		select {
		case <-s.appended:
		case <-s.closing:
			open = false
		}
		g := s.seal()
		err := s.writeGroup(g)
		if s.release(g, err); err != nil {
			s.options.Logger.Warn("could not store messages in JetStream", "error", err)
			s.setRefusal(err)
			s.release(s.seal(), err)
			select {
			case <-time.After(quarantine):
				s.setRefusal(nil)
			case <-s.closing:
			}
		}
	}
}

func (s *Store) setRefusal(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(s.refusal, errClosed) {
		s.refusal = err
	}
}

func (s *Store) seal() *group {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.open
	s.open = newGroup()
	s.open.packed, s.spare = s.spare[:0], nil
	for _, p := range g.parcels {
		p.queue.filling = nil
	}
	s.sealed.Broadcast()
	return g
}

// writeGroup returns once a quorum has the group. If that takes several batches,
// a failure can leave a message in only some of its durables.
func (s *Store) writeGroup(g *group) error {
	if len(g.parcels) == 0 {
		return nil
	}
	ctx, start := s.running, time.Now()
	sequence, written, err := uint64(0), 0, error(nil)
	for err == nil && written < len(g.parcels) {
		records := g.batch(written)
		if sequence, err = s.journal.write(ctx, records...); err == nil || errors.Is(err, errWritten) {
			written, err = written+len(records), nil
		}
	}
	if errors.Is(err, errNoSpace) && written == 0 {
		return durable.Errorf(durable.ErrFull, g.parcels[0].name, "cannot grow: %v", err)
	} else if err != nil {
		return unavailable(ctx, err)
	}
	s.options.OnSync(time.Since(start))
	// The messages are safe even if this node is slow to see them, which only loosens its quotas.
	if sequence == 0 {
		_ = s.Refresh(ctx)
	} else {
		_ = s.await(ctx, sequence)
	}
	return nil
}

func (s *Store) release(g *group, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range g.parcels {
		p.queue.reserved -= p.content.bytes
		s.space.reserved -= p.content.bytes
		p.queue.watchFill()
	}
	s.spare = g.packed
	g.packed, g.parcels, g.err = nil, nil, err
	close(g.done)
}

// watchFill makes room in a queue that has grown, or warns that it cannot.
func (q *queue) watchFill() {
	if q.settings == nil {
		return
	}
	bytes := q.backlog().bytes
	q.store.options.WarnIfFilling(&q.warned, q.settings, bytes)
	if q.settings.DropOldest && bytes > q.limit {
		q.kick()
	}
}

// A commit is the result of one Append.
type commit struct {
	durable.Outcomes
	groups []*group
}

func (c *commit) Wait(ctx context.Context) error {
	for i, g := range c.groups {
		select {
		case <-g.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if i > 0 && errors.Is(g.err, durable.ErrFull) { // which would say that nothing was stored
			return fmt.Errorf("%w: only part of the batch was stored: %s", durable.ErrUnavailable, g.err.Error())
		}
		if g.err != nil {
			return g.err
		}
	}
	return nil
}
