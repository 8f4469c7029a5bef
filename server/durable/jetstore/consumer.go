package jetstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// maxAnswers bounds the acks and nacks that wait for a round.
const maxAnswers = 4 * durable.MaxInFlight

// A consumer is this node's side of a [member].
type consumer struct {
	queue         *queue
	id, nameHash  uint64
	durable, name string
	window        int
	taken         chan durable.Deliveries
	done          chan struct{}

	// The store's mutex guards the rest.
	err      error
	unsaved  error // why some of its answers may have been lost
	attached bool  // it has been seen in the head
	waiting  bool  // in Next
	lastCall bool  // and is to be answered even if there is nothing
}

// Attach implements [durable.Store].
func (s *Store) Attach(ctx context.Context, attachment durable.Attachment) (durable.Consumer, durable.Status, error) {
	q, err := s.findOrCreate(ctx, attachment)
	if err != nil {
		return nil, durable.Status{}, err
	}
	c := &consumer{
		queue: q, id: newID(), durable: attachment.Settings.Name, name: attachment.Consumer, window: attachment.Window(),
		taken: make(chan durable.Deliveries, 1), done: make(chan struct{}),
	}
	if c.name != "" {
		sum := sha256.Sum256([]byte(c.name))
		c.nameHash = binary.BigEndian.Uint64(sum[:]) | 1
	}
	s.mu.Lock()
	q.consumers = append(q.consumers, c)
	attaching := q.submit(func(r *round) { r.attach(c.id, c.nameHash) })
	s.mu.Unlock()

	err = attaching.wait(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && q.settings == nil {
		err = durable.NotFound(c.durable)
	}
	if err != nil {
		c.end(err)
		q.kick()
		return nil, durable.Status{}, err
	}
	// The head that added it may have been replaced already, unseen.
	c.attached = true
	q.endAbsent()
	return c, q.status(), nil
}

func (c *consumer) Next(ctx context.Context) (durable.Deliveries, error) {
	c.order(false)
	select {
	case taken := <-c.taken:
		return taken, nil
	case <-c.done:
		return durable.Deliveries{}, c.Err()
	case <-ctx.Done():
	}
	// A round may be taking messages for this call, so only a round can end it.
	c.order(true)
	select {
	case taken := <-c.taken:
		if len(taken.Items) == 0 && taken.Dropped == 0 {
			return taken, ctx.Err()
		}
		return taken, nil
	case <-c.done:
		return durable.Deliveries{}, c.Err()
	}
}

func (c *consumer) order(lastCall bool) {
	c.queue.store.mu.Lock()
	defer c.queue.store.mu.Unlock()
	if c.err != nil {
		select {
		case <-c.taken: // by a call that saw the end first
		default:
		}
	} else if c.waiting || !lastCall {
		c.waiting, c.lastCall = true, lastCall
		c.queue.kick()
	}
}

// Ack takes a message whoever holds it now: a late ack still means that it was handled.
func (c *consumer) Ack(sequences []uint64) {
	c.answer(sequences, func(_ *round, e *entry) { e.move(settled) })
}

func (c *consumer) Nack(sequences []uint64, delay time.Duration) {
	c.answer(sequences, func(r *round, e *entry) {
		if e.holder == c.id {
			r.fail(e, durable.Nacked, cmp.Or(delay, durable.Backoff(int(e.Attempts))))
		}
	})
}

func (c *consumer) answer(sequences []uint64, apply func(*round, *entry)) {
	if len(sequences) == 0 {
		return
	}
	q, sequences := c.queue, slices.Clone(sequences)
	q.store.mu.Lock()
	answering := q.submit(func(r *round) { r.answer(c.id, sequences, func(e *entry) { apply(r, e) }) })
	answering.from = c
	q.answers += len(sequences)
	behind := q.answers > maxAnswers
	q.store.mu.Unlock()
	if behind {
		<-answering.done
	}
}

func (c *consumer) Done() <-chan struct{} {
	return c.done
}

func (c *consumer) Err() error {
	c.queue.store.mu.Lock()
	defer c.queue.store.mu.Unlock()
	return c.err
}

func (c *consumer) Detach(how durable.Ending) error {
	q, clean := c.queue, how != durable.Broken
	q.store.mu.Lock()
	ended := c.err != nil
	c.end(durable.Errorf(errDetached, c.durable, "no longer has this consumer, which detached"))
	leaving, cause := q.submit(func(r *round) { r.remove(c.id, how) }), c.err
	q.store.mu.Unlock()
	if ended && !clean {
		return nil // NATS may be away, and the client is waiting to hear why it ended
	}
	<-leaving.done
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	switch {
	case !clean:
		return nil
	case errors.Is(cause, durable.ErrUnavailable) && !errors.Is(cause, errDetached):
		return cause // which may have cost some acks
	}
	return cmp.Or(c.unsaved, leaving.err)
}

// end closes Done, if that has not been done. The caller holds the store's mutex.
func (c *consumer) end(err error) {
	if c.err == nil {
		c.err = err
		close(c.done)
		c.queue.consumers = slices.DeleteFunc(c.queue.consumers, func(other *consumer) bool { return other == c })
	}
}
