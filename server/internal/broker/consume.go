package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
)

// A Consumer reads one durable.
type Consumer struct {
	id     uint64
	caller *Caller
	peer   Peer
	name   string
	stored durable.Consumer
	cause  atomic.Pointer[Error] // why the broker ended it
}

// Attach returns a consumer, which must be detached, and its durable's status.
func (c *Caller) Attach(ctx context.Context, peer Peer, attachment durable.Attachment) (*Consumer, durable.Status, error) {
	store, user, err := c.store()
	if err != nil {
		return nil, durable.Status{}, err
	}
	if err := CheckLabel("consumer name", attachment.Consumer); err != nil {
		return nil, durable.Status{}, err
	}
	if err := checkDurable(user, auth.Consume, &attachment.Settings); err != nil {
		return nil, durable.Status{}, err
	}
	if user != nil {
		if err := permitAttachment(ctx, store, user, &attachment); err != nil {
			return nil, durable.Status{}, err
		}
	}
	stored, status, err := store.Attach(ctx, attachment)
	if err != nil {
		return nil, durable.Status{}, err
	}
	consumer := &Consumer{id: c.broker.sessions.newID(), caller: c, peer: peer, name: status.Settings.Name, stored: stored}
	if attachment.Settings.Subscribes() {
		err = c.broker.shareDurables(ctx)
	}
	if err == nil {
		err = c.broker.register(consumer)
	}
	if err != nil {
		return nil, durable.Status{}, errors.Join(err, stored.Detach(durable.Detached))
	}
	return consumer, status, nil
}

// permitAttachment checks an attachment before it can replace another consumer. For
// a user who may not create the durable, it strips the attachment of the means to.
func permitAttachment(ctx context.Context, store durable.Store, user *auth.User, attachment *durable.Attachment) error {
	name := attachment.Settings.Name
	existing, err := checkExisting(ctx, store, user, auth.Consume, name)
	if err != nil {
		return err
	}
	mayNotCreate := require(user, auth.Manage, name)
	switch {
	case mayNotCreate == nil || !attachment.Settings.Subscribes():
		return nil
	case existing == nil:
		return mayNotCreate
	}
	err = attachment.Agree(existing)
	attachment.Settings = durable.Settings{Name: name}
	return err
}

// Next waits for messages, as [durable.Consumer.Next] does.
//
// It checks each one's channel, because a queue can hold messages from channels
// that its settings do not show: a dead letter's, or from before a change.
func (c *Consumer) Next(ctx context.Context) (durable.Deliveries, error) {
	deliveries, err := c.stored.Next(ctx)
	if err == nil {
		if refusal := c.permit(deliveries.Items); refusal != nil {
			c.end(refusal)
		}
	}
	if cause := c.cause.Load(); cause != nil {
		return durable.Deliveries{}, cause
	}
	return deliveries, err
}

func (c *Consumer) permit(items []durable.Delivery) *Error {
	if _, err := c.caller.broker.term(); err != nil {
		return err
	}
	user, err := c.caller.user()
	if user == nil {
		return err
	}
	for i := range items {
		if !user.May(auth.Subscribe, items[i].Message.Channel) {
			return Errorf(Denied, "the durable %q holds a message from a channel that user %q may not read", c.name, user.Name())
		}
	}
	return nil
}

// Ack removes messages from the queue.
func (c *Consumer) Ack(sequences []uint64) {
	if cause := c.cause.Load(); cause == nil || cause.Reason == ShuttingDown {
		c.stored.Ack(sequences)
	}
}

// Nack has messages delivered again after delay, or after a backoff if it is zero.
func (c *Consumer) Nack(sequences []uint64, delay time.Duration) error {
	if delay < 0 {
		return Errorf(Invalid, "the nack's delay, %s, is negative", delay)
	}
	c.stored.Nack(sequences, delay)
	return nil
}

// Done is closed when the consumer has ended, whether or not Next is being called.
func (c *Consumer) Done() <-chan struct{} { return c.stored.Done() }

// Detach ends the consumer, as [durable.Consumer.Detach] does. It may be repeated.
// If the broker has ended it, Detach returns that cause at once, so that a store
// which is away does not keep the client from hearing it.
func (c *Consumer) Detach(how durable.Ending) error {
	c.caller.broker.sessions.remove(c)
	if cause := c.cause.Load(); cause != nil {
		return cause
	}
	return c.stored.Detach(how)
}

func (c *Consumer) recheck() *Error {
	user, refusal := c.caller.user()
	if user == nil {
		return refusal
	}
	b := c.caller.broker
	_, err := checkExisting(b.running, b.config.Store, user, auth.Consume, c.name)
	return asRefusal(err)
}

func (c *Consumer) end(cause *Error) {
	if !c.cause.CompareAndSwap(nil, cause) {
		return
	}
	b := c.caller.broker
	how := durable.Dismissed
	if cause.Reason != ShuttingDown {
		b.recordCut(c.id, c.peer, c.caller, cause)
		how = durable.Detached // what a consumer was refused is no attempt
	}
	b.tasks.Go(func() {
		b.sessions.remove(c)
		if err := c.stored.Detach(how); err != nil {
			b.config.Logger.Warn("could not save a consumer's acknowledgements", "durable", c.name, "error", err)
		}
	})
}
