package pebblestore

import (
	"context"
	"time"
)

const (
	// groupBytes is the size at which the open group makes publishers wait. So does
	// twice as much in all groups, which bounds the memory of unsynced messages.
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

// full reports whether publishers must wait for the disk.
func (s *Store) full() bool {
	return s.open.bytes >= groupBytes || s.open.bytes+s.commits.unsynced >= 2*groupBytes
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
	s.wakeCommitter()
	return s.open
}
