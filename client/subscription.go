package client

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

// A Subscription receives the messages of a changing set of topics, in order, on
// one stream. It reconnects by itself until it is closed.
//
// One loop at a time reads it. Subscribe, Unsubscribe and Close may be called from
// that loop's body or from any other goroutine.
type Subscription struct {
	subscriber *subscriber
	cancel     context.CancelFunc
	ended      chan struct{}
	err        error // why it ended

	looping atomic.Bool
	current wire.Deliveries // belongs to the loop
}

// Subscribe returns once the server has confirmed every topic, so that any publish
// that starts later is received. It fails if any topic is refused. There may be no
// topics yet. The context limits this call only: close the subscription to end it.
func (c *Client) Subscribe(ctx context.Context, topics ...Topic) (*Subscription, error) {
	lifetime, cancel := context.WithCancel(c.ctx)
	s := &Subscription{subscriber: newSubscriber(), cancel: cancel, ended: make(chan struct{})}
	first := s.subscriber.submit(subscribe, topics)
	c.start(func() {
		defer close(s.ended)
		defer cancel()
		s.err = c.sustain(lifetime, pubsubv1.PubSub_Subscribe_FullMethodName, s.subscriber)
		if lifetime.Err() != nil {
			s.err = ErrClosed
		}
		s.subscriber.backlog.end(s.err)
	})
	err := s.await(ctx, s.subscriber.accepted)
	if err == nil {
		err = s.complete(ctx, first)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Messages yields each message as it arrives. It yields [ErrGap] where some may be
// missing, and carries on. Any other error, such as that of ctx, is the last thing
// yielded. After [Subscription.Close] the loop just ends.
//
// Leaving the loop, or the end of ctx, leaves the subscription as it is: another
// loop takes up from the next message.
func (s *Subscription) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if !s.looping.CompareAndSwap(false, true) {
			yield(Message{}, errors.New("another loop is reading this subscription"))
			return
		}
		defer s.looping.Store(false)
		if err := s.loop(ctx, yield); err != nil {
			yield(Message{}, err)
		}
	}
}

// loop returns the error to yield last, if there is one and it is wanted.
func (s *Subscription) loop(ctx context.Context, yield func(Message, error) bool) error {
	backlog := s.subscriber.backlog
	var m Message
	for ctx.Err() == nil {
		if s.current.Len() == 0 {
			next, ok, err := backlog.take(ctx)
			if !ok {
				return err
			}
			s.current = next.messages
			if next.gap != nil && !yield(Message{}, next.gap) {
				return nil
			}
			continue
		}
		if err := s.current.Next((*wire.Delivery)(&m)); err != nil {
			return errorf(ReasonUnspecified, "a message from the server is %v", err)
		}
		if backlog.filtering.Load() && !backlog.wants(m.Topic().route) {
			continue
		}
		if !yield(m, nil) {
			return nil
		}
	}
	return ctx.Err()
}

// Buffered returns how many messages the loop is sure to get without waiting. A
// loop that buffers its output can flush when this is 0. Only the goroutine that
// runs the loop may call it.
func (s *Subscription) Buffered() int {
	backlog := s.subscriber.backlog
	if backlog.filtering.Load() {
		return 0
	}
	return s.current.Len() + backlog.waiting()
}

// Subscribe adds topics, and returns once the server has confirmed them; between
// connections, it waits for the next. A topic that is refused is named in the
// error, and the others are added. If ctx ends first, any of them may be added.
func (s *Subscription) Subscribe(ctx context.Context, topics ...Topic) error {
	return s.change(ctx, subscribe, topics)
}

// Unsubscribe removes topics; given none, it does nothing. Once it has returned
// nil, the loop starts on no further message of theirs, even one that had already
// arrived. If ctx ends first, any of them may be removed.
func (s *Subscription) Unsubscribe(ctx context.Context, topics ...Topic) error {
	return s.change(ctx, unsubscribe, topics)
}

func (s *Subscription) change(ctx context.Context, v verb, topics []Topic) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-s.ended:
		return s.err
	default:
		return s.complete(ctx, s.subscriber.submit(v, topics))
	}
}

func (s *Subscription) complete(ctx context.Context, c *change) error {
	if err := s.await(ctx, c.done); err != nil {
		s.subscriber.withdraw(c)
		return err
	}
	return c.refusals.err()
}

func (s *Subscription) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-s.ended:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the subscription and its loop, and discards unread messages. It may
// be called more than once, and always returns nil.
func (s *Subscription) Close() error {
	s.subscriber.backlog.close()
	s.cancel()
	<-s.ended
	return nil
}
