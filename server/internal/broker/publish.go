package broker

import (
	"context"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
)

// A Source is where messages come from, as slow subscribers pace it: a stream, or
// the single calls of one connection. It is safe for concurrent use.
type Source struct {
	live *hub.Publisher
}

// NewSource returns a source, which needs no closing.
func (b *Broker) NewSource() Source { return Source{b.hub.NewPublisher()} }

// Publish fills in the batch's outcomes. After an error they are unknown.
func (c *Caller) Publish(ctx context.Context, source Source, batch *Batch) error {
	if err := c.accept(batch); err != nil {
		return err
	}
	return c.broker.deliver(ctx, source, batch)
}

// accept is the first half of a publish, which does not wait for the disk: it
// refuses the messages that break a rule, and hands the rest to the store.
func (c *Caller) accept(batch *Batch) error {
	b := c.broker
	if b.running.Err() != nil {
		return ErrShuttingDown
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
	var channelRefusal *Error
	for i := range batch.Messages {
		m := &batch.Messages[i]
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

// deliver is the second half: once the store has the batch on disk, what it did
// not refuse goes to the live subscribers.
func (b *Broker) deliver(ctx context.Context, source Source, batch *Batch) error {
	if batch.commit != nil {
		if err := batch.commit.Wait(ctx); err != nil {
			return err
		}
		batch.Stored = make([]int32, len(batch.Messages))
		for i := range batch.Stored {
			stored, err := batch.commit.Outcome(i)
			if batch.Stored[i] = int32(stored); err != nil {
				batch.Refuse(i, AsError(err))
			}
		}
	}
	batch.Receivers = make([]int32, len(batch.Messages))
	for start, end := range batch.accepted {
		if err := source.live.PublishBatch(ctx, batch.Messages[start:end], batch.Receivers[start:end]); err != nil {
			return err
		}
	}
	b.counters.count(batch)
	if batch.Release != nil {
		batch.Release()
	}
	return nil
}
