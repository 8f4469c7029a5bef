package jetstore

// This file has what a node does every second: it renews its lease, takes back
// what dead nodes held, and gives back the space of what is no longer needed.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	renewInterval = time.Second
	leaseTTL      = 3 * time.Second
	// retention is how long settings stay after they are replaced or deleted. A
	// node that is behind would otherwise see neither the old nor, yet, the new.
	retention = 10 * time.Minute
)

// A retirement is the records of one durable's settings that are due for removal.
type retirement struct {
	before uint64
	since  time.Time
}

func (s *Store) retire(key string, before uint64) {
	s.retired[key] = retirement{before, time.Now()}
}

func (s *Store) everySecond(do func()) {
	for ticks := time.Tick(renewInterval); ; {
		select {
		case <-ticks:
			do()
		case <-s.running.Done():
			return
		}
	}
}

func (s *Store) writeLease(ctx context.Context) (sequence uint64, err error) {
	return s.journal.write(ctx, record{kind: leaseKind, key: numberKey(s.node), header: nats.Header{
		jetstream.MsgTTLHeader: {leaseTTL.String()}, jetstream.MsgRollup: {jetstream.MsgRollupSubject},
	}})
}

// catchUp returns once this node has applied all that was written before the call.
// It finds the end by writing there: a deposed leader could answer a mere question.
func (s *Store) catchUp(ctx context.Context) error {
	sequence, err := s.writeLease(ctx)
	if err != nil {
		return err
	}
	return s.await(ctx, sequence)
}

// renew keeps the lease. If it cannot, or this node has long seen not even that,
// it ends the consumers, which would otherwise wait in silence.
func (s *Store) renew() {
	_, err := s.writeLease(s.running)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unseenLeases++; err == nil && s.unseenLeases > int(patience/renewInterval) {
		err, s.unseenLeases = s.behind(), 0
	}
	if err != nil && s.running.Err() == nil {
		s.options.Logger.Warn("cannot reach the durables in JetStream", "stream", s.journal.name, "error", err)
		s.dismissAll(unavailable(s.running, err))
	}
}

func (s *Store) dismissAll(err error) {
	for _, q := range s.queues {
		q.dismiss(err)
	}
}

// reap removes the members of nodes that had no lease on two looks in a row, the
// first of which found the given suspects. After NATS itself was away every lease
// has expired, and the second look lets the living renew theirs.
func (s *Store) reap(suspects map[uint64]bool) map[uint64]bool {
	attended := map[uint64][]*queue{}
	s.mu.Lock()
	for _, q := range s.queues {
		own := 0
		for _, m := range q.head.members {
			if m.node == s.node {
				own++
			} else if !slices.Contains(attended[m.node][max(0, len(attended[m.node])-1):], q) {
				attended[m.node] = append(attended[m.node], q)
			}
		}
		if own > len(q.consumers) {
			q.kick() // they ended while NATS was away
		}
	}
	s.mu.Unlock()
	if len(attended) == 0 {
		return nil
	}
	leases, err := s.journal.keys(s.running, leaseKind)
	if err != nil || !leases[numberKey(s.node)] {
		return nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	missing := map[uint64]bool{}
	for node, queues := range attended {
		if missing[node] = !leases[numberKey(node)]; !missing[node] || !suspects[node] {
			continue
		}
		for _, q := range queues {
			for _, m := range q.head.members {
				if m.node == node {
					q.submit(func(r *round) { r.remove(m.id, dismissed) })
				}
			}
		}
	}
	return missing
}

// tidy removes spent chunks, the queues of deleted durables, and old settings.
// What it cannot remove now is tried again next time.
func (s *Store) tidy() {
	var spent, orphans []*queue
	retired := map[string]retirement{}
	s.mu.Lock()
	for _, q := range s.queues {
		if q.settings == nil {
			orphans = append(orphans, q)
		} else if len(q.spent) > 0 {
			spent = append(spent, q)
		}
	}
	for key, r := range s.retired {
		if time.Since(r.since) > retention {
			retired[key] = r
		}
	}
	s.mu.Unlock()

	for _, q := range spent {
		if q.trim() != nil {
			return
		}
	}
	// An orphan's settings may only be further on in the stream.
	if len(orphans) > 0 && s.catchUp(s.running) != nil {
		return
	}
	for _, q := range orphans {
		if s.removeOrphan(q) != nil {
			return
		}
	}
	for key, r := range retired {
		if s.purge(settingsKind, key, r.before) != nil {
			return
		}
		s.mu.Lock()
		if s.retired[key] == r {
			delete(s.retired, key)
		}
		s.mu.Unlock()
	}
}

// purge removes a subject's records before the given sequence.
func (s *Store) purge(kind, key string, before uint64) error {
	ctx, cancel := context.WithTimeout(s.running, patience)
	defer cancel()
	return s.journal.stream.Purge(ctx, jetstream.WithPurgeSubject(s.journal.subject(kind, key)), jetstream.WithPurgeSequence(before))
}

func (s *Store) removeOrphan(q *queue) error {
	s.mu.Lock()
	orphan, seen := q.settings == nil, s.applied
	s.mu.Unlock()
	if !orphan {
		return nil
	}
	if err := s.purge("*", q.key, seen+1); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.queues, q.key)
	return nil
}

// trim removes the spent chunks: at a stroke up to the oldest that is needed, and
// singly after it, so that a message which is never acked pins only its own.
func (q *queue) trim() error {
	s := q.store
	s.mu.Lock()
	spent, floor := q.spent, q.head.cursor.chunk
	if len(q.head.pending) > 0 {
		floor = q.head.pending[0].sequence / chunkMessages
	}
	if oldest, ok := q.oldest(); ok && oldest.sequence == floor {
		floor -= oldest.parts - 1
	}
	s.mu.Unlock()

	if slices.ContainsFunc(spent, func(c chunk) bool { return c.sequence < floor }) {
		if err := s.purge(chunkKind, q.key, floor); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(s.running, patience)
	defer cancel()
	removed, err := 0, error(nil)
	for ; removed < len(spent) && err == nil; removed++ {
		c := spent[removed]
		for part := uint64(0); part < c.parts && c.sequence >= floor && err == nil; part++ {
			// JetStream refuses to delete what another node already has.
			if err = s.journal.stream.DeleteMsg(ctx, c.sequence-part); errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
				err = nil
			}
		}
	}
	if err != nil {
		removed--
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q.spent = slices.Clone(q.spent[removed:])
	return err
}
