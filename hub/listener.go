package hub

import (
	"bytes"
	"context"
	"encoding/binary"
	"iter"
)

// An Event is what a [Listener] receives: a confirmation, or else a message.
type Event struct {
	Confirmation *Confirmation
	Message      Message
	// Pattern matched the message, if it is set.
	Pattern string
}

// A Listener is a subscriber for use within the program: it yields events as
// values. Leave its Take, Write and SetEncoder alone.
type Listener struct {
	*Subscriber
	unread []byte
}

// NewListener returns a listener with no subscription. It must be closed.
func (h *Hub) NewListener() *Listener {
	return &Listener{Subscriber: h.NewSubscriber(packedEncoder{})}
}

// Events yields events, which the caller may keep, until ctx or the listener
// ends, and then the cause. A later loop carries on where an earlier one stopped.
func (l *Listener) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			if err := l.fill(ctx); err != nil {
				yield(Event{}, err)
				return
			}
			if !yield(l.next(), nil) {
				return
			}
		}
	}
}

func (l *Listener) fill(ctx context.Context) error {
	for len(l.unread) == 0 && ctx.Err() == nil {
		taken, err := l.Take(nil, 0)
		switch {
		case err != nil:
			return err
		case len(taken) > 0:
			l.unread = bytes.Clone(taken[0].Bytes())
			taken[0].Release()
		default:
			select {
			case <-l.Ready():
			case <-ctx.Done():
			}
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return nil
}

// An event is packed as one of these bytes, a name, and a message or a count.
const (
	packedMessage = iota
	packedUnsubscribed
	packedSubscribed
)

type packedEncoder struct{}

func (packedEncoder) AppendMessages(dst []byte, pattern string, messages []Message) []byte {
	for i := range messages {
		dst = AppendMessage(appendField(append(dst, packedMessage), pattern), &messages[i])
	}
	return dst
}

func (packedEncoder) AppendConfirmation(dst []byte, c Confirmation) []byte {
	what := byte(packedUnsubscribed)
	if c.Subscribed {
		what = packedSubscribed
	}
	dst = append(appendField(append(dst, what), c.Name), byte(c.Kind))
	return binary.AppendUvarint(dst, uint64(c.Count))
}

func (l *Listener) next() Event {
	what, r := l.unread[0], unpacker{rest: l.unread[1:]}
	name := r.text()
	if what == packedMessage {
		m := r.message()
		l.unread = r.rest
		return Event{Message: m, Pattern: name}
	}
	count, n := binary.Uvarint(r.rest[1:])
	l.unread = r.rest[1+n:]
	return Event{Confirmation: &Confirmation{
		Kind: Kind(r.rest[0]), Subscribed: what == packedSubscribed, Name: name, Count: int(count),
	}}
}
