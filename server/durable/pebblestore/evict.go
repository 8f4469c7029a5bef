package pebblestore

// This file has the two ways out of a queue other than an ack. Both read
// messages from disk, so they are the committer's work and not a caller's.

import (
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

// A deadLetter is a dying message and its last failure.
type deadLetter struct {
	queue    *queue
	sequence uint64
	why      durable.Failure
}

// bury moves dying messages to their dead-letter queues, as part of the open group.
func (c *committer) bury() error {
	// The budget is its own, so that publishers who fill every group cannot starve it.
	for budget := groupBytes; len(c.dying) > 0 && budget > 0; {
		letter := c.dying[0]
		q := letter.queue
		if e := q.pending.find(letter.sequence); e != nil && !q.deleted {
			m := c.page.find(q, letter.sequence)
			if m == nil {
				if err := c.load(&c.page, q, letter.sequence, len(c.dying)); err != nil {
					return err
				}
				continue
			}
			c.moveToDeadQueue(q, e, durable.DeadLetter(m.Message, q.settings.Name, e.sequence, int(e.Failures), letter.why))
			budget -= len(c.record)
		}
		c.dying = c.dying[1:]
	}
	if len(c.dying) > 0 {
		signal(c.work)
	}
	return nil
}

// moveToDeadQueue replaces e with m in the dead-letter queue or, if there is no
// room there, has e delivered again.
func (c *committer) moveToDeadQueue(q *queue, e *entry, m hub.Message) {
	defer q.changed()
	dead := c.deadLetterQueue(q)
	c.record = hub.AppendMessage(c.record[:0], &m)
	c.measureDisk()
	// An empty queue takes anything, or the new headers could keep a message out for good.
	if dead.backlog() > 0 && !dead.fits(m.Size()) || !c.disk.reserve(int64(len(c.record))) {
		q.requeue(e, durable.Backoff(int(e.Attempts)))
		return
	}
	dead.push(c.record, m.Size())
	q.pending.move(e, settled)
	c.saveNow = true // which makes the move atomic
	if e.Alone {
		// With the culprit found, the others need not go one at a time.
		for other := range q.pending.all() {
			other.Alone = other.Alone && other.Failures > 0
		}
	}
}

// shed drops the oldest messages of a queue that allows it, until it fits.
func (c *committer) shed(q *queue) error {
	if !q.overflows() {
		return nil
	}
	defer q.changed()
	for q.overflows() {
		if e := q.pending.oldest(); e != nil {
			q.drop(e)
		} else if q.fresh.sequence == q.synced {
			break // the rest is in the next group
		} else if m := c.page.find(q, q.fresh.sequence); m != nil {
			q.fresh.advance(m.size)
			q.dropped++
		} else if err := c.load(&c.page, q, q.fresh.sequence, chunkMessages); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) overflows() bool {
	return q.settings.DropOldest && !q.deleted && q.backlogBytes() > q.limit
}

// drop removes a pending message. One that a consumer holds is not lost yet.
func (q *queue) drop(e *entry) {
	if e.state == held {
		q.pending.evict(e)
		return
	}
	q.pending.move(e, settled)
	q.dropped++
}
