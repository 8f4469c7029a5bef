package jetstore

// This file has the ways in which a round takes messages out of a queue: to a
// consumer, to the dead-letter queue, or to make room.

import (
	"context"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

// maxPending bounds a head, which is written whole. With this many messages held
// or waiting out a nack, the backlog is held back.
const maxPending = 2 * durable.MaxInFlight

// A census counts a head's entries for one member.
type census struct {
	ready    int64
	held     amount
	isolated bool // it holds a message that must be alone
}

func (r *round) census(id uint64) (c census) {
	for i := range r.pending {
		switch e := &r.pending[i]; {
		case e.state == ready:
			c.ready++
		case e.holder == id:
			c.held, c.isolated = c.held.plus(amount{1, e.size}), c.isolated || e.Alone
		}
	}
	return c
}

func (c *census) hasRoom(window int) bool {
	return c.held.messages < int64(window) && c.held.bytes < durable.MaxInFlightBytes && !c.isolated
}

// take has a member hold as many of the next messages as it can, leaving the
// others their share.
func (r *round) take(ctx context.Context, id uint64, window int) (taken durable.Deliveries, err error) {
	m := r.member(id)
	if m == nil || m.joins > r.now {
		return taken, nil
	}
	c := r.census(id)
	if !c.hasRoom(window) {
		return taken, nil
	}
	available := c.ready + min(unreadAmount(r.unread, r.cursor).messages, int64(max(0, maxPending-len(r.pending))))
	share := (int(available) + len(r.members) - 1) / len(r.members)
	for i, budget := 0, durable.ResponseBytes; len(taken.Items) < share && c.hasRoom(window); i++ {
		for i < len(r.pending) && r.pending[i].state != ready {
			i++
		}
		var sequence uint64
		if i == len(r.pending) {
			sequence = r.fresh()
		} else if sequence = r.pending[i].sequence; r.pending[i].Alone && c.held.messages > 0 {
			break
		}
		message, err := r.message(ctx, sequence)
		if err != nil {
			return taken, err
		}
		if budget -= durable.ResponseSize(message); budget < 0 && len(taken.Items) > 0 {
			break
		}
		one := amount{1, int64(message.Size())}
		if i == len(r.pending) {
			r.pending = append(r.pending, entry{sequence: sequence, size: one.bytes})
			r.advance(one)
		}
		e := &r.pending[i]
		e.state, e.holder, e.Attempts = held, id, e.Attempts+1
		if timeout := r.base.settings.AckTimeout; timeout > 0 {
			e.due = r.after(timeout)
		}
		c.held, c.isolated = c.held.plus(one), e.Alone
		taken.Items = append(taken.Items, durable.Delivery{Sequence: sequence, Attempt: int(e.Attempts), Message: *message})
	}
	if len(taken.Items) > 0 || available == 0 {
		taken.Dropped, r.dropped = r.dropped, 0
		if m.toldDropped += taken.Dropped; taken.Dropped > 0 && len(taken.Items) > 0 {
			m.toldWith = taken.Items[0].Sequence
		}
	}
	return taken, nil
}

// bury settles up to a chunk of dying messages, and returns that chunk for the
// dead-letter queue. Those that it has no room for are delivered again.
func (r *round) bury(ctx context.Context, dead *view) (letters record, err error) {
	backlog := dead.backlog()
	for i := range r.pending {
		e := &r.pending[i]
		if e.state != dying || len(letters.value) >= chunkBytes || letters.content.messages == chunkMessages {
			continue
		}
		message, err := r.message(ctx, e.sequence)
		if err != nil {
			return letters, err
		}
		letter := durable.DeadLetter(*message, r.base.settings.Name, e.sequence, int(e.Failures), failures[e.lastFailure])
		one := amount{1, int64(letter.Size())}
		// An empty queue takes anything, or the new headers could keep a message out for good.
		if backlog.messages > 0 && backlog.bytes+one.bytes > dead.limit {
			r.requeue(e, durable.Backoff(int(e.Attempts)))
			continue
		}
		letters.value, letters.content, backlog = hub.AppendMessage(letters.value, &letter), letters.content.plus(one), backlog.plus(one)
		if e.move(settled); e.Alone {
			// With the culprit found, the others need not go one at a time.
			for i := range r.pending {
				r.pending[i].Alone = r.pending[i].Alone && r.pending[i].Failures > 0
			}
		}
	}
	return letters, nil
}

// shed drops the oldest messages of a queue that allows it, until it fits.
func (r *round) shed(ctx context.Context) error {
	if !r.base.settings.DropOldest {
		return nil
	}
	excess := r.delivered().bytes + unreadAmount(r.unread, r.cursor).bytes - r.base.limit
	for i := 0; i < len(r.pending) && excess > 0; i++ {
		if e := &r.pending[i]; e.live() {
			// One that a consumer holds is not lost yet.
			if excess, e.Evicted = excess-e.size, true; e.state != held {
				r.requeue(e, 0)
			}
		}
	}
	for excess > 0 && len(r.unread) > 0 {
		lost := unreadAmount(r.unread[:1], r.cursor)
		if lost.bytes > excess {
			message, err := r.message(ctx, r.fresh())
			if err != nil {
				return err
			}
			lost = amount{1, int64(message.Size())}
		}
		r.advance(lost)
		r.dropped, excess = r.dropped+lost.messages, excess-lost.bytes
	}
	return nil
}
