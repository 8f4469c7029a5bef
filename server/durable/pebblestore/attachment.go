package pebblestore

// This file has how a consumer joins its queue, and how it leaves.

import (
	"context"
	"slices"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// attach adds a consumer, in place of any with the same name.
func (q *queue) attach(name string, window int) *consumer {
	c := &consumer{queue: q, name: name, window: window, wake: make(chan struct{}, 1), done: make(chan struct{})}
	if i := slices.IndexFunc(q.consumers, func(old *consumer) bool { return old.name == name }); i >= 0 && name != "" {
		err := durable.Replaced(q.settings.Name, name)
		q.consumers[i].end(err, durable.Broken)
	} else if len(q.consumers) > 0 {
		c.joining = time.AfterFunc(durable.JoinDelay, func() {
			q.store.mu.Lock()
			defer q.store.mu.Unlock()
			c.join()
			q.notify()
		})
	}
	q.consumers = append(q.consumers, c)
	return c
}

func (c *consumer) join() {
	if c.joining != nil {
		c.joining.Stop()
		c.joining = nil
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
	s := c.queue.store
	s.mu.Lock()
	err := durable.Errorf(durable.ErrUnavailable, c.queue.settings.Name, "no longer has this consumer, which detached")
	if c.end(err, how); how == durable.Broken {
		s.mu.Unlock()
		return nil
	}
	saving, stopped := s.saveHeads(), s.err
	s.mu.Unlock()
	if stopped != nil {
		return stopped // and any acks since then were ignored
	}
	return saving.wait(context.Background())
}

// end removes the consumer, if that has not been done, and requeues what it holds.
func (c *consumer) end(err error, how durable.Ending) {
	if c.err != nil {
		return
	}
	q := c.queue
	c.err = err
	close(c.done)
	q.consumers = slices.DeleteFunc(q.consumers, func(other *consumer) bool { return other == c })
	if c.joining == nil {
		// A newcomer may be this one's successor, and should not keep the queue waiting.
		for _, other := range q.consumers {
			other.join()
		}
	}
	c.join()
	q.dropped += c.toldLoose
	if how != durable.Detached || !c.answered { // a clean detach reads to the end of its stream
		q.dropped += c.toldAhead
	}

	var holding []*entry
	for e := range q.pending.all() {
		if e.holder == c {
			holding = append(holding, e)
		}
	}
	if durable.Release(q.settings, holding, how, c.answered) {
		q.fail(holding[0], durable.StreamBroken, 0)
	} else {
		for _, e := range holding {
			q.requeue(e, 0)
		}
	}
	q.changed()
	if len(q.consumers) == 0 && len(q.pending.entries) == 0 {
		q.pending = pending{} // frees the room that the windows took
	}
}
