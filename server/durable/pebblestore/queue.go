package pebblestore

import (
	"slices"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

const (
	// maxDelayed bounds the entries of a queue whose consumers nack everything.
	// With this many waiting, the backlog is held back until some are due.
	maxDelayed = 65_536
	// timerGrain bounds how often a queue's entries are scanned for due ones.
	timerGrain = 10 * time.Millisecond
)

// A position is a point in a queue: the sequence of the message that follows it,
// and the total size of all the messages ever before it.
type position struct{ sequence, offset uint64 }

func (p *position) advance(size int) {
	p.sequence++
	p.offset += uint64(size)
}

// A queue is one durable. The store's mutex guards all of it but id and store.
//
// Its messages are the pending ones, and all from fresh up to tail.
type queue struct {
	id       uint64
	store    *Store
	settings *durable.Settings // replaced, never changed
	limit    int64
	deleted  bool
	warned   bool // that it is nearly full

	stuck      error // why its oldest messages cannot be dropped
	stuckTries int

	// The tail is saved with every append.
	tail   position
	synced uint64 // messages before this sequence are on disk

	// The head is saved a moment after it changes.
	fresh   position // the first message that was never delivered
	pending pending
	dropped int64         // lost to DropOldest, and not yet reported
	trimmed position      // the chunks before it are deleted,
	spared  []sparedChunk // except for these, which had pending messages
	unsaved bool

	delaysSaved bool // there is a record of them on disk

	// What the committer has yet to write.
	group         *group // the last that the queue joined
	settingsGroup *group // the one with its settings; nil if they came from disk
	chunks        []*chunk

	consumers []*consumer
	timer     *time.Timer
	timerDue  time.Duration // zero if the timer is not set

	// When the message that oldestAge last looked up was stored.
	datedSequence uint64
	datedAt       time.Time
}

func newQueue(id uint64) *queue {
	first := position{sequence: 1}
	return &queue{id: id, tail: first, synced: first.sequence, fresh: first, trimmed: first}
}

func (q *queue) backlog() int64 {
	return int64(q.pending.len()) + int64(q.tail.sequence-q.fresh.sequence)
}

func (q *queue) backlogBytes() int64 {
	return q.pending.bytes + int64(q.tail.offset-q.fresh.offset)
}

func (q *queue) status() durable.Status {
	return durable.Status{
		Settings:     *q.settings,
		Backlog:      q.backlog(),
		BacklogBytes: q.backlogBytes(),
		LimitBytes:   q.limit,
		Consumers:    len(q.consumers),
		DeadLetterOf: durable.DeadLetterOf(q.settings.Name),
	}
}

// has reports whether the message with that sequence is in the queue.
func (q *queue) has(sequence uint64) bool {
	e := q.pending.find(sequence)
	return !q.deleted && (sequence >= q.fresh.sequence || e != nil && e.live())
}

// available counts the messages that a consumer could take.
func (q *queue) available() int {
	if q.pending.count[delayed] >= maxDelayed {
		return q.pending.count[ready]
	}
	return q.pending.count[ready] + int(q.synced-q.fresh.sequence)
}

// changed follows any change to the head: it has the head saved, and wakes the
// consumers that can now go on. It invalidates every *entry.
func (q *queue) changed() {
	q.pending.sweep()
	q.store.saveLater(q)
	q.notify()
}

// notify wakes the consumers that have room, if there is anything for them. A
// different one is woken first each time, so that they share a trickle.
func (q *queue) notify() {
	if len(q.consumers) == 0 || q.available() == 0 && q.dropped == 0 {
		return
	}
	for i := range q.consumers {
		if c := q.consumers[(i+int(q.fresh.sequence%uint64(len(q.consumers))))%len(q.consumers)]; c.waiting && c.hasRoom() {
			c.waiting = false
			signal(c.wake)
		}
	}
}

// requeue has a message delivered again after delay.
func (q *queue) requeue(e *entry, delay time.Duration) {
	switch {
	case e.Evicted:
		q.pending.move(e, settled)
		q.dropped++
	case delay > 0:
		q.pending.move(e, delayed)
		e.due = q.deadline(delay)
	default:
		q.pending.move(e, ready)
	}
}

// fail counts a failure, and either requeues the message or gives up on it.
func (q *queue) fail(e *entry, why durable.Failure, delay time.Duration) {
	if !e.Fail(q.settings, why) {
		q.requeue(e, delay)
		return
	}
	q.pending.move(e, dying)
	q.store.dying = append(q.store.dying, deadLetter{q, e.sequence, why})
	q.store.wakeCommitter()
}

// deadline returns the time that is wait from now, and has expire run by then.
func (q *queue) deadline(wait time.Duration) time.Duration {
	wait = min(wait, durable.LongestWait)
	due := q.store.now() + wait
	if q.timerDue == 0 || due < q.timerDue {
		q.timerDue = due
		if q.timer == nil {
			q.timer = time.AfterFunc(wait, q.expire)
		} else {
			q.timer.Reset(wait)
		}
	}
	return due
}

// resume starts the clock of the delays that were read from disk.
func (q *queue) resume() {
	for e := range q.pending.all() {
		if e.state == delayed {
			e.due = q.deadline(e.due)
		}
	}
}

// expire readies the delayed messages that are due, and fails the held ones.
func (q *queue) expire() {
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if q.deleted || q.store.err != nil {
		return
	}
	q.timerDue = 0
	if q.stuck != nil { // a committer sheds each queue of its group
		q.store.open.join(q)
		q.store.wakeCommitter()
	}
	now, next, expired := q.store.now(), time.Duration(0), false
	for e := range q.pending.all() {
		switch {
		case e.due == 0:
		case e.due > now:
			if next == 0 || e.due < next {
				next = e.due
			}
		case e.state == held:
			q.fail(e, durable.TimedOut, 0)
			expired = true
		default:
			q.requeue(e, 0)
			expired = true
		}
	}
	if next != 0 {
		q.deadline(max(next-now, timerGrain))
	}
	if expired {
		q.changed()
	}
}

// dismiss ends every consumer, blaming no message, and stops the timer.
func (q *queue) dismiss(err error) {
	for _, c := range slices.Clone(q.consumers) {
		c.end(err, durable.Dismissed)
	}
	if q.timer != nil {
		q.timer.Stop()
	}
}
