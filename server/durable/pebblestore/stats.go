package pebblestore

import (
	"slices"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// Stats implements [durable.Store]. It reads from disk once for each queue whose
// oldest message has changed since the last call.
func (s *Store) Stats() durable.Stats {
	p := pages.Get().(*page)
	defer p.recycle()
	var stats durable.Stats
	for after, more := "", true; more; {
		s.mu.Lock()
		batch := slices.Clone(s.batchAfter(after))
		for _, q := range batch {
			after = q.settings.Name
			stats.Durables++
			stats.Consumers += len(q.consumers)
			stats.Backlog += q.backlog()
			stats.BacklogBytes += q.backlogBytes()
			if !q.settings.DropOldest {
				stats.Fullest = max(stats.Fullest, min(1, float64(q.backlogBytes())/float64(q.limit)))
			}
			stats.OldestAge = max(stats.OldestAge, s.oldestAge(q, p))
		}
		s.mu.Unlock()
		more = len(batch) > 0
	}
	return stats
}

// oldestAge returns the age of q's oldest message on disk, or zero. It may
// release the mutex meanwhile.
func (s *Store) oldestAge(q *queue, p *page) time.Duration {
	oldest := q.fresh.sequence
	if e := q.pending.oldest(); e != nil {
		oldest = e.sequence
	}
	if oldest >= q.synced || s.err != nil {
		return 0
	}
	if q.datedSequence != oldest {
		if s.load(p, q, oldest, 1) != nil || len(p.messages) == 0 {
			return 0
		}
		q.datedSequence, q.datedAt = oldest, p.stored
	}
	return time.Since(q.datedAt)
}
