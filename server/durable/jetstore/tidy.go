package jetstore

// This file gives back the space of what is no longer needed.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// retention is how long settings stay after they are replaced or deleted. A node
// that is behind would otherwise see neither the old nor, yet, the new.
const retention = 10 * time.Minute

// A retirement is the records of one durable's settings that are due for removal.
type retirement struct {
	before uint64
	since  time.Time
}

func (s *Store) retire(key string, before uint64) {
	s.retired[key] = retirement{before, time.Now()}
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
