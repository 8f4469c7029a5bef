package broker

import (
	"context"
	"errors"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/cluster"
	"github.com/pubsub/pubsub/server/durable"
)

// A Source is where messages come from, as slow subscribers pace it: a stream, or
// the single calls of one connection. It is safe for concurrent use.
type Source struct {
	live *hub.Publisher
	lane cluster.Lane // or zero, if its batches need no order
}

// NewSource returns a source, which needs no closing.
func (b *Broker) NewSource() Source { return Source{live: b.hub.NewPublisher()} }

func (b *Broker) newOrderedSource() Source {
	source := b.NewSource()
	if b.node != nil {
		source.lane = b.node.NewLane()
	}
	return source
}

// Publish fills in the batch's outcomes. After an error they are unknown.
func (c *Caller) Publish(ctx context.Context, source Source, batch *Batch) error {
	if err := c.accept(batch); err != nil {
		return err
	}
	if err := c.broker.deliver(ctx, source, batch); err != nil {
		return err
	}
	return c.broker.conclude(ctx, batch)
}

// accept is the first step of a publish, which does not wait for the disk: it
// refuses the messages that break a rule, and hands the rest to the store.
func (c *Caller) accept(batch *Batch) error {
	b := c.broker
	if err := b.unavailable(); err != nil {
		return err
	}
	user, err := c.user()
	if err != nil {
		return err
	}
	b.screen(user, batch)
	if user != nil {
		ration(user, batch)
	}
	if b.config.Store != nil {
		batch.commit = b.config.Store.Append(batch.Messages, batch.refused())
	}
	return nil
}

func (b *Broker) screen(user *auth.User, batch *Batch) {
	const bytesPerBatch, bytesPerMessage = 2 << 10, 96
	batch.size = bytesPerBatch
	var channelRefusal *Error
	for i := range batch.Messages {
		m := &batch.Messages[i]
		batch.size += m.Size() + bytesPerMessage
		if i == 0 || m.Channel != batch.Messages[i-1].Channel {
			if channelRefusal = checkName("channel name", m.Channel); channelRefusal == nil && user != nil {
				channelRefusal = require(user, auth.Publish, m.Channel)
			}
		}
		refusal := channelRefusal
		if refusal == nil {
			refusal = b.CheckPayloadSize(len(m.Payload))
		}
		if refusal == nil && len(m.Headers) > 0 {
			refusal = b.checkHeaders(m.Headers)
		}
		if refusal != nil && batch.Refusal(i) == nil {
			batch.Refuse(i, refusal)
		}
	}
}

// ration refuses the messages that are past the user's publish rate.
func ration(user *auth.User, batch *Batch) {
	wanted := 0
	for start, end := range batch.accepted {
		wanted += end - start
	}
	excess := wanted - user.TakePublishes(wanted)
	if excess == 0 {
		return
	}
	refusal := Errorf(LimitReached, "user %q is over the publish rate of %s", user.Name(), user.PublishLimit())
	for i := len(batch.Messages) - 1; excess > 0; i-- {
		if batch.Refusal(i) == nil {
			batch.Refuse(i, refusal)
			excess--
		}
	}
}

// deliver is the second step: what was not refused goes to the live subscribers here,
// and on its way to those on other nodes. From the first message that a durable
// matched, that waits until the store has the batch on disk.
func (b *Broker) deliver(ctx context.Context, source Source, batch *Batch) error {
	if b.node != nil && source.lane == 0 {
		source.lane = b.node.NewLane()
	}
	batch.Receivers = make([]int32, len(batch.Messages))
	early := 0
	if batch.commit != nil {
		if early = batch.commit.Unmatched(); early > 0 {
			if err := b.broadcast(ctx, source, batch, 0, early); err != nil {
				return err
			}
		}
		if err := awaitStore(ctx, batch); early > 0 && errors.Is(err, durable.ErrFull) {
			// That reason would say that nothing was published, and invite a repeat.
			return Errorf(Unavailable, "only part of the batch was published: %v", err)
		} else if err != nil {
			return err
		}
	}
	if err := b.broadcast(ctx, source, batch, early, len(batch.Messages)); err != nil {
		return err
	}
	if batch.Release != nil {
		batch.Release()
	}
	return nil
}

// broadcast delivers the accepted messages whose indices are in [from, to).
func (b *Broker) broadcast(ctx context.Context, source Source, batch *Batch, from, to int) error {
	term, refusal := b.term()
	if refusal != nil {
		return refusal
	}
	for start, end := range batch.accepted {
		if start, end = max(start, from), min(end, to); start >= end {
			continue
		}
		messages, receivers := batch.Messages[start:end], batch.Receivers[start:end]
		var err error
		if term == nil {
			err = source.live.PublishBatch(ctx, messages, receivers)
		} else {
			f := forward{start: start}
			f.Forward, err = term.Publish(ctx, source.live, source.lane, messages, receivers)
			batch.forwards = append(batch.forwards, f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func awaitStore(ctx context.Context, batch *Batch) error {
	if err := batch.commit.Wait(ctx); err != nil {
		return err
	}
	batch.Stored = make([]int32, len(batch.Messages))
	var last error
	var refusal *Error
	for i := range batch.Stored {
		stored, err := batch.commit.Outcome(i)
		if batch.Stored[i] = int32(stored); err == nil {
			continue
		}
		// A full queue refuses whole batches alike, and the text is worth making once.
		if !errors.Is(err, last) {
			last, refusal = err, asRefusal(err)
		}
		batch.Refuse(i, refusal)
	}
	return nil
}

// conclude is the last step: it waits for the other nodes' counts.
func (b *Broker) conclude(ctx context.Context, batch *Batch) error {
	for _, f := range batch.forwards {
		if err := f.Wait(ctx, func(i int, err error) { batch.Refuse(f.start+i, asRefusal(err)) }); err != nil {
			return err
		}
	}
	for i, refusal := range batch.Refusals {
		if refusal != nil {
			batch.Receivers[i] = 0
		}
	}
	b.counters.count(batch)
	return nil
}
