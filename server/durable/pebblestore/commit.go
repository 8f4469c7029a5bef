package pebblestore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pubsub/pubsub/server/durable"
)

const (
	// groupBytes is the size at which the open group makes publishers wait. With
	// the group being written, it bounds the memory of unsynced messages.
	groupBytes = 4 << 20
	// saveDelay is how long a changed head waits to be saved, and so about how
	// many acknowledgements a crash undoes.
	saveDelay = 100 * time.Millisecond
)

// A group is the changes that share one write and one sync.
type group struct {
	queues []*queue
	bytes  int
	done   chan struct{}
	err    error // set before done is closed
}

func newGroup() *group {
	return &group{done: make(chan struct{})}
}

func (g *group) full() bool {
	return g.bytes >= groupBytes
}

func (g *group) join(q *queue) {
	if q.group != g {
		q.group = g
		g.queues = append(g.queues, q)
	}
}

// wait returns once the group is on disk. A nil group already is.
func (g *group) wait(ctx context.Context) error {
	if g == nil {
		return nil
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *group) finish(err error) {
	g.queues, g.err = nil, err
	close(g.done)
}

// saveLater has q's head saved within saveDelay.
func (s *Store) saveLater(q *queue) {
	if q.unsaved {
		return
	}
	q.unsaved = true
	if s.unsaved = append(s.unsaved, q); len(s.unsaved) > 1 || s.err != nil {
		return
	}
	if s.saver != nil {
		s.saver.Reset(saveDelay)
		return
	}
	s.saver = time.AfterFunc(saveDelay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.saveHeads()
	})
}

// saveHeads puts every changed head in the open group, which it returns.
func (s *Store) saveHeads() *group {
	s.saveNow = true
	signal(s.work)
	return s.open
}

// A committer is the state of the goroutine that writes groups.
type committer struct {
	*Store
	batch    *pebble.Batch // unindexed, so adding to it cannot fail
	chunks   []*chunk
	tails    []uint64 // for each queue of the group, its tail's sequence when sealed
	deleted  []span   // the chunks that the batch deletes
	lastBody uint64
	// uncompressed is the bytes to store before compression is tried again.
	uncompressed int

	record, scratch []byte
	page            page
}

// commitGroups writes one group after another until the store stops.
func (s *Store) commitGroups(lastBody uint64) {
	c := committer{Store: s, lastBody: lastBody, batch: s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * groupBytes))}
	var last bool
	var err error
	for !last && err == nil {
		<-s.work
		last, err = c.commitGroup()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.options.Logger.Error("durables are unavailable until the server restarts", "error", err)
		s.stop(err)
	}
	// The group that stays open holds the outcome for whoever asks from now on.
	s.open.finish(err)
}

// commitGroup writes the open group, and reports whether it was the last.
func (c *committer) commitGroup() (last bool, err error) {
	c.mu.Lock()
	if err := c.bury(); err != nil {
		c.mu.Unlock()
		return true, err
	}
	last = c.err != nil
	g := c.seal(last)
	c.mu.Unlock()

	bodies, err := c.releaseBodies()
	if err == nil {
		err = c.write()
	}
	if err != nil {
		err = fmt.Errorf("%w: writing to %s failed: %w", durable.ErrUnavailable, c.folder.path, err)
		g.finish(err)
		return true, err
	}

	c.mu.Lock()
	for i, q := range g.queues {
		q.synced = c.tails[i]
		err = errors.Join(err, c.shed(q))
		q.store.options.WarnIfFilling(&q.warned, q.settings, q.backlogBytes())
		q.notify()
	}
	c.garbage.committed(bodies)
	c.mu.Unlock()
	g.finish(nil)
	return last, err
}

// seal opens a new group, and takes the changes of the old one, which it returns.
func (c *committer) seal(last bool) *group {
	g := c.open
	c.open = newGroup()
	c.sealed.Broadcast()

	c.tails, c.deleted = c.tails[:0], c.deleted[:0]
	for _, q := range g.queues {
		c.tails = append(c.tails, q.tail.sequence)
		c.takeChanges(q, g)
	}
	if c.saveNow || last {
		for _, q := range c.unsaved {
			if q.unsaved = false; !q.deleted {
				c.trim(q)
				c.setRecord(q, headRecord, q.appendHead(c.record[:0]))
			}
		}
		clear(c.unsaved)
		c.unsaved, c.saveNow = c.unsaved[:0], false
	}
	return g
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

// write adds the sealed chunks to the batch, and returns once that is on disk.
func (c *committer) write() error {
	start := time.Now()
	c.writeChunks(start)
	if c.batch.Empty() {
		return nil
	}
	// Apply would treat a failed sync as fatal to the process; SyncWait returns it.
	if err := c.db.ApplyNoSyncWait(c.batch, pebble.Sync); err != nil {
		return err
	}
	if err := c.batch.SyncWait(); err != nil {
		return err
	}
	c.batch.Reset()
	c.options.OnSync(time.Since(start))
	return nil
}
