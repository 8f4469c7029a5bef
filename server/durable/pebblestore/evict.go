package pebblestore

// This file has the two ways out of a queue other than an ack. Both read
// messages from disk, so they are the committer's work and not a caller's.

import (
	"slices"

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
func (c *committer) bury() {
	// The budget is its own, so that publishers who fill every group cannot starve it.
	for budget := groupBytes; len(c.dying) > 0 && budget > 0; {
		letter := c.dying[0]
		q := letter.queue
		if e := q.pending.find(letter.sequence); e != nil && !q.deleted {
			if m := c.page.find(q, letter.sequence); m != nil {
				c.moveToDeadQueue(q, e, durable.DeadLetter(m.Message, q.settings.Name, e.sequence, int(e.Failures), letter.why))
				budget -= len(c.record)
			} else {
				if c.load(&c.page, q, letter.sequence, len(c.dying)) != nil {
					c.reprieve(q)
				}
				continue
			}
		}
		c.dying = c.dying[1:]
	}
}

// reprieve has the dying messages of a queue that cannot be read delivered again.
// If the damage lasts, that tells its consumers.
func (c *committer) reprieve(q *queue) {
	c.dying = slices.DeleteFunc(c.dying, func(letter deadLetter) bool { return letter.queue == q })
	for e := range q.pending.all() {
		if e.state == dying {
			q.requeue(e, durable.Backoff(int(e.Attempts)))
		}
	}
	q.changed()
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
// One that cannot be read is stuck, and refuses publishes until a later try succeeds.
func (c *committer) shed(q *queue) {
	if q.overflows() {
		defer q.changed()
	}
	for q.overflows() {
		if e := q.pending.oldest(); e != nil {
			q.drop(e)
		} else if q.fresh.sequence == q.synced {
			break // the rest is in the next group
		} else if m := c.page.find(q, q.fresh.sequence); m != nil {
			q.fresh.advance(m.size)
			q.dropped++
		} else if err := c.load(&c.page, q, q.fresh.sequence, chunkMessages); err != nil {
			q.stuck = err
			q.stuckTries++
			q.deadline(durable.Backoff(q.stuckTries))
			return
		}
	}
	q.stuck, q.stuckTries = nil, 0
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
