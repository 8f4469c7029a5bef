package broker

import (
	"context"
	"errors"
	"io"

	"github.com/pubsub/pubsub/hub"
)

// A Mailbox is the part of a [hub.Subscriber] that needs no gate.
type Mailbox interface {
	Take(dst []*hub.Chunk, limit int) ([]*hub.Chunk, error)
	Ready() <-chan struct{}
	Write(events []byte)
	SetEncoder(hub.Encoder)
	Count() int
	Finish(cause error)
	Context() context.Context
}

// A Subscriber is one client's subscriptions and mailbox.
type Subscriber struct {
	Mailbox
	broker  *Broker
	caller  Caller
	live    *hub.Subscriber
	release []func() bool
}

// NewSubscriber returns a subscriber with no subscription. It must be closed.
func (b *Broker) NewSubscriber(caller Caller, encoder hub.Encoder) (*Subscriber, error) {
	if b.running.Err() != nil {
		return nil, ErrShuttingDown
	}
	live := b.hub.NewSubscriber(encoder)
	s := &Subscriber{Mailbox: live, broker: b, caller: caller, live: live}
	s.release = append(s.release, context.AfterFunc(b.running, func() { live.Finish(ErrShuttingDown) }))
	context.AfterFunc(live.Context(), s.ended)
	return s, nil
}

func (s *Subscriber) ended() {
	if cause := context.Cause(s.live.Context()); errors.Is(cause, hub.ErrSlowConsumer) {
		s.broker.config.Logger.Warn("cut a subscriber", "client", s.caller.Client, "address", s.caller.Address, "cause", cause)
	}
}

// Subscribe adds a subscription and queues its confirmation, or refuses it.
func (s *Subscriber) Subscribe(topic hub.Topic) *Error {
	if err := checkName(topic.Kind.String(), topic.Name); err != nil {
		return err
	}
	if err := CheckLabel("group", topic.Group); err != nil {
		return err
	}
	return AsError(s.live.Subscribe(topic))
}

// Unsubscribe removes a subscription and queues its confirmation, or refuses the
// name.
func (s *Subscriber) Unsubscribe(kind hub.Kind, name string) *Error {
	if err := checkName(kind.String(), name); err != nil {
		return err
	}
	s.live.Unsubscribe(kind, name)
	return nil
}

// UnsubscribeAll removes and confirms each subscription of one kind.
func (s *Subscriber) UnsubscribeAll(kind hub.Kind) { s.live.UnsubscribeAll(kind) }

// Close removes the subscriptions and discards what was waiting.
func (s *Subscriber) Close() {
	for _, release := range s.release {
		release()
	}
	s.live.Close(io.ErrClosedPipe)
}
