package pebblestore

// This file gives disk space back: the committer deletes the chunks that no
// message needs, and the reclaimer has Pebble compact where they were.

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// trimBytes is how far a queue advances between range deletions, each of which
	// slows reads until it is compacted away.
	trimBytes = 256 << 10
	// reclaimBytes is how much must have been deleted for a compaction to be worth it.
	reclaimBytes = 4 << 20
	// reclaimPause is the least time between rounds of compactions.
	reclaimPause = time.Second
)

// trim deletes the chunks before q.fresh that have no pending message. It goes
// in the same batch as the head, from which a restart learns what was spared.
func (c *committer) trim(q *queue) {
	var freed uint64
	if q.fresh.offset-q.trimmed.offset >= trimBytes {
		from := q.trimmed.sequence
		for e := range q.pending.live() {
			c.deleteChunks(q, from, e.sequence)
			from = max(from, e.chunk+1)
		}
		c.deleteChunks(q, from, q.fresh.sequence)
		freed = q.fresh.offset - q.trimmed.offset
		q.trimmed = q.fresh
	}
	needed := q.pending.chunksBefore(q.trimmed.sequence)
	for _, chunk := range q.spared {
		if _, found := slices.BinarySearchFunc(needed, chunk, byNumber); !found {
			_ = c.batch.Delete(key(chunkSpace, q.id, chunk.number), nil)
			c.deleted = append(c.deleted, span{q.id, chunk.number, chunk.number + 1})
			freed += chunk.bytes
		}
	}
	q.spared = needed
	c.garbage.add(q.id, q.trimmed.sequence, freed)
}

func byNumber(a, b sparedChunk) int { return cmp.Compare(a.number, b.number) }

func (c *committer) deleteChunks(q *queue, from, end uint64) {
	if from < end {
		_ = c.batch.DeleteRange(key(chunkSpace, q.id, from), key(chunkSpace, q.id, end), nil)
		c.deleted = append(c.deleted, span{q.id, from, end})
	}
}

// erase deletes all of a durable.
func (c *committer) erase(q *queue) {
	for _, kind := range []uint64{settingsRecord, tailRecord, headRecord, delaysRecord} {
		_ = c.batch.Delete(key(recordSpace, q.id, kind), nil)
	}
	c.deleteChunks(q, 1, q.tail.sequence)
	c.garbage.add(q.id, math.MaxUint64, q.tail.offset-q.trimmed.offset+uint64(q.pending.bytes))
}

// garbage is the deleted chunks that may still take space.
type garbage struct {
	found chan struct{} // wakes the reclaimer

	ends    map[uint64]uint64 // by durable's id, the sequence before which they lie
	bodies  span              // around the shared ones
	bytes   uint64            // an estimate from above
	writing bool              // some of the deletions have not reached Pebble yet
}

func (g *garbage) add(id, end, bytes uint64) {
	if bytes == 0 {
		return
	}
	if g.ends == nil {
		g.ends = map[uint64]uint64{}
	}
	g.ends[id], g.bytes, g.writing = end, g.bytes+bytes, true
}

// committed follows each write of a group, which deleted those bodies.
func (g *garbage) committed(bodies span) {
	g.bodies = g.bodies.around(bodies)
	if g.writing && g.bytes >= reclaimBytes {
		signal(g.found)
	}
	g.writing = false
}

// reclaim compacts the garbage until ctx ends. Pebble would do so only as more
// is written, which a full disk prevents and an idle server puts off for good.
func (s *Store) reclaim(ctx context.Context) {
	for {
		select {
		case <-s.garbage.found:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(reclaimPause):
		case <-ctx.Done():
			return
		}
		for _, keys := range s.takeGarbage() {
			// Compact replaces the log before it looks at ctx, and panics if the log has failed.
			if ctx.Err() != nil {
				return
			}
			if err := s.db.Compact(ctx, keys.Start, keys.End, false); err != nil {
				if ctx.Err() == nil {
					s.options.Logger.Error("cannot reclaim disk space", "error", err)
				}
				break
			}
		}
	}
}

// takeGarbage returns where the garbage is, unless the committer is adding to
// it, in which case the reclaimer is about to be woken again.
func (s *Store) takeGarbage() (ranges []pebble.KeyRange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.garbage.writing {
		return nil
	}
	if bodies := s.garbage.bodies; bodies.end > 0 {
		ranges = append(ranges, pebble.KeyRange{Start: key(bodySpace, 0, bodies.from), End: key(bodySpace, 0, bodies.end)})
	}
	for id, end := range s.garbage.ends {
		ranges = append(ranges, pebble.KeyRange{Start: key(chunkSpace, id, 0), End: key(chunkSpace, id, end)})
	}
	s.garbage.ends, s.garbage.bodies, s.garbage.bytes = nil, span{}, 0
	return ranges
}
