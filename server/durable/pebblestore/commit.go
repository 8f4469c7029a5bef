package pebblestore

import (
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pubsub/pubsub/server/durable"
)

// overlapBytes is the size from which a group is written while the one before it
// syncs (BenchmarkPipelinedAppend). A smaller one gains more by waiting to grow.
const overlapBytes = 256 << 10

// commits is what the two committers share. They take turns to write a group, so
// that one can do so while the other waits for the disk. A third could hand Pebble
// a batch after its log has failed, at which it panics.
type commits struct {
	wake     sync.Cond
	writing  bool   // it is one committer's turn
	latest   *group // the last to be sealed, until it is finished
	unsynced int    // the bytes of the groups that are sealed and not finished
	failure  error  // of a write or a sync
	ended    bool

	// These belong to the committer whose turn it is.
	lastBody     uint64
	uncompressed int // the bytes to store before compression is tried again
}

// commitDue reports whether a committer should take the open group now.
func (s *Store) commitDue() bool {
	switch {
	case s.commits.writing:
		return false
	case s.commits.latest != nil:
		return s.open.bytes >= overlapBytes && s.err == nil
	}
	return len(s.open.queues) > 0 || s.saveNow || len(s.dying) > 0 || s.err != nil
}

// wakeCommitter follows any change that gives the committers work.
func (s *Store) wakeCommitter() {
	if s.commitDue() {
		s.commits.wake.Signal()
	}
}

// A committer is the state of a goroutine that writes groups.
type committer struct {
	*Store
	batch   *pebble.Batch // unindexed, so adding to it cannot fail
	chunks  []*chunk
	tails   []uint64 // for each queue of the group, its tail's sequence when sealed
	deleted []span   // the chunks that the batch deletes

	record, scratch []byte
	page            page
}

// commitGroups writes one group after another until the store stops.
func (s *Store) commitGroups() {
	c := committer{Store: s, batch: s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * groupBytes))}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.commits.ended {
		if !s.commitDue() {
			s.commits.wake.Wait()
			continue
		}
		last := s.err != nil
		if s.commits.failure == nil {
			c.commitGroup(last)
		}
		if last {
			// The group that stays open holds the outcome for whoever asks from now on.
			s.open.finish(s.commits.failure)
			s.commits.ended = true
			s.commits.wake.Broadcast()
		}
	}
}

// commitGroup stores the open group. It releases the mutex while it does I/O.
func (c *committer) commitGroup(last bool) {
	c.commits.writing = true
	c.bury()
	g, previous := c.seal(last), c.commits.latest
	c.commits.latest = g
	c.commits.unsynced += g.bytes
	c.mu.Unlock()

	start := time.Now()
	bodies := c.releaseBodies()
	c.writeChunks(start)
	empty := c.batch.Empty()
	// Apply would treat a failed sync as fatal to the process; SyncWait returns it.
	err := c.db.ApplyNoSyncWait(c.batch, pebble.Sync)

	c.mu.Lock()
	c.garbage.committed(bodies)
	c.commits.writing = false
	c.wakeCommitter()
	c.mu.Unlock()

	if err == nil && !empty {
		if err = c.batch.SyncWait(); err == nil {
			c.options.OnSync(time.Since(start))
		}
	}
	if previous != nil {
		<-previous.done
	}
	c.mu.Lock()
	c.conclude(g, err)
}

// conclude shows a synced group to consumers, or else stops the store.
func (c *committer) conclude(g *group, err error) {
	if err != nil && c.commits.failure == nil {
		c.commits.failure = fmt.Errorf("%w: writing to %s failed: %w", durable.ErrUnavailable, c.folder.path, err)
		c.options.Logger.Error("durables are unavailable until the server restarts", "error", c.commits.failure)
		c.stop(c.commits.failure)
	}
	if c.commits.failure == nil {
		c.batch.Reset()
		for i, q := range g.queues {
			q.synced = c.tails[i]
			c.shed(q)
			c.options.WarnIfFilling(&q.warned, q.settings, q.backlogBytes())
			q.notify()
		}
	}
	if c.commits.latest == g {
		c.commits.latest = nil
	}
	c.commits.unsynced -= g.bytes
	c.room.Broadcast()
	g.finish(c.commits.failure)
}

// seal opens a new group, and takes the changes of the old one, which it returns.
func (c *committer) seal(last bool) *group {
	g := c.open
	c.open = newGroup()
	c.room.Broadcast()

	c.tails, c.deleted = c.tails[:0], c.deleted[:0]
	for _, q := range g.queues {
		c.tails = append(c.tails, q.tail.sequence)
		c.takeChanges(q, g)
	}
	if c.saveNow || last {
		for _, q := range c.unsaved {
			if q.unsaved = false; !q.deleted {
				c.trim(q)
				c.saveHead(q)
			}
		}
		clear(c.unsaved)
		c.unsaved, c.saveNow = c.unsaved[:0], false
	}
	return g
}

func (c *committer) saveHead(q *queue) {
	c.setRecord(q, headRecord, q.appendHead(c.record[:0]))
	if q.pending.count[delayed] > 0 {
		c.setRecord(q, delaysRecord, q.appendDelays(c.record[:0]))
	} else if q.delaysSaved {
		_ = c.batch.Delete(key(recordSpace, q.id, delaysRecord), nil)
	}
	q.delaysSaved = q.pending.count[delayed] > 0
}

func (c *committer) takeChanges(q *queue, g *group) {
	if q.deleted {
		c.erase(q)
		q.chunks = nil
		return
	}
	if q.settingsGroup == g {
		c.setRecord(q, settingsRecord, appendSettings(c.record[:0], q.settings))
	}
	if len(q.chunks) > 0 {
		c.setRecord(q, tailRecord, q.appendTail(c.record[:0]))
		c.chunks = append(c.chunks, q.chunks...)
		clear(q.chunks)
		q.chunks = q.chunks[:0]
	}
}

func (c *committer) setRecord(q *queue, kind uint64, value []byte) {
	_ = c.batch.Set(key(recordSpace, q.id, kind), value, nil)
	c.record = value
}
