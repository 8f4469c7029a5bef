package pebblestore

import (
	"cmp"
	"context"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

type consumer struct {
	queue  *queue
	name   string
	window int
	wake   chan struct{}
	done   chan struct{}

	// page belongs to the goroutine that calls Next.
	page *page

	// The store's mutex guards the rest.
	err       error
	held      int
	heldBytes int
	isolated  bool        // it holds a message that must be alone
	joining   *time.Timer // set until durable.JoinDelay has passed
	waiting   bool        // in Next, for wake
	answered  bool        // it has acked or nacked

	// Counts of dropped messages that it was sent and may not have seen.
	toldAhead int64 // with messages that it holds, until it answers for those
	toldLoose int64 // the rest, until its next answer
}

func (c *consumer) hasRoom() bool {
	return c.held < c.window && c.heldBytes < durable.MaxInFlightBytes && !c.isolated && c.joining == nil
}

func (c *consumer) Next(ctx context.Context) (durable.Deliveries, error) {
	q, s := c.queue, c.queue.store
	if c.page == nil {
		c.page = pages.Get().(*page)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c.err == nil {
		items, missing := c.take()
		if len(items) > 0 || q.dropped > 0 && q.available() == 0 && c.hasRoom() {
			dropped := c.tellDropped(items)
			q.changed()
			return durable.Deliveries{Items: items, Dropped: dropped}, nil
		}
		if missing != 0 {
			if err := s.load(c.page, q, missing, c.share()); err != nil {
				c.end(err, durable.Dismissed)
			}
		} else if err := c.wait(ctx); err != nil {
			return durable.Deliveries{}, err
		}
	}
	return durable.Deliveries{}, c.err
}

// tellDropped takes the queue's count of dropped messages, to go with items. An
// answer for an earlier message does not show that the consumer has read this far.
func (c *consumer) tellDropped(items []durable.Delivery) (dropped int64) {
	q := c.queue
	dropped, q.dropped = q.dropped, 0
	if len(items) == 0 {
		c.toldLoose += dropped
	} else {
		q.pending.find(items[0].Sequence).told = dropped
		c.toldAhead += dropped
	}
	return dropped
}

// wait releases the store's mutex until there may be something to take.
func (c *consumer) wait(ctx context.Context) error {
	c.waiting = true
	idle := c.queue.available() == 0
	c.queue.store.mu.Unlock()
	defer c.queue.store.mu.Lock()
	if idle {
		// Thousands of idle consumers should not hold a page each.
		c.page.recycle()
		defer func() { c.page = pages.Get().(*page) }()
	}
	select {
	case <-c.wake:
	case <-c.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// share is how many messages to take at once, leaving the others their part.
func (c *consumer) share() int {
	q := c.queue
	return min(c.window-c.held, (q.available()+len(q.consumers)-1)/len(q.consumers))
}

// take holds as many of the next messages as it can. If it stopped at one that
// is not in the page, it also returns that sequence.
func (c *consumer) take() (items []durable.Delivery, missing uint64) {
	q := c.queue
	items = c.page.items[:0]
	var due time.Duration
	for share, budget := c.share(), durable.ResponseBytes; len(items) < share && c.hasRoom(); {
		e, sequence := q.pending.firstReady(), q.fresh.sequence
		if e != nil {
			if sequence = e.sequence; e.Alone && c.held > 0 {
				break
			}
		}
		m := c.page.find(q, sequence)
		if m == nil {
			missing = sequence
			break
		}
		if budget -= durable.ResponseSize(&m.Message); budget < 0 && len(items) > 0 {
			break
		}
		if e == nil {
			e = q.pending.add(entry{sequence: sequence, chunk: m.chunk, size: int32(m.size)})
			q.fresh.advance(m.size)
		}
		if due == 0 && q.settings.AckTimeout > 0 {
			due = q.deadline(q.settings.AckTimeout)
		}
		c.hold(e, due)
		items = append(items, durable.Delivery{Sequence: sequence, Attempt: int(e.Attempts), Message: m.Message})
	}
	c.page.items = items
	return items, missing
}

func (c *consumer) hold(e *entry, due time.Duration) {
	c.queue.pending.move(e, held)
	e.holder, e.due = c, due
	e.Attempts++
	c.held++
	c.heldBytes += int(e.size)
	c.isolated = e.Alone
}

func (c *consumer) release(e *entry) {
	c.toldAhead -= e.told
	c.toldLoose += e.told
	e.holder, e.told = nil, 0
	c.held--
	c.heldBytes -= int(e.size)
	c.isolated = false
}

// Ack takes a message whoever holds it now: a late ack still means that it was handled.
func (c *consumer) Ack(sequences []uint64) {
	c.answer(sequences, func(e *entry) { c.queue.pending.move(e, settled) })
}

func (c *consumer) Nack(sequences []uint64, delay time.Duration) {
	c.answer(sequences, func(e *entry) {
		if e.holder == c {
			c.queue.fail(e, durable.Nacked, cmp.Or(delay, durable.Backoff(int(e.Attempts))))
		}
	})
}

// answer applies an ack or a nack to each of the messages that is pending.
func (c *consumer) answer(sequences []uint64, apply func(*entry)) {
	q := c.queue
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	if q.deleted || q.store.err != nil || len(sequences) == 0 {
		return
	}
	for _, sequence := range sequences {
		if e := q.pending.find(sequence); e != nil {
			apply(e)
		}
	}
	c.answered, c.toldLoose = true, 0
	q.changed()
}
