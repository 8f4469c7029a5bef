package broker

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/cluster"
)

// A Mailbox is the part of a [hub.Subscriber] that needs no gate.
type Mailbox interface {
	Ready() <-chan struct{}
	Write(events []byte)
	Moved()
	Hold()
	Release()
	SetEncoder(hub.Encoder)
	Count() int
	Finish(cause error)
	Context() context.Context
}

// A Peer describes the other end of a session, for operators.
type Peer struct {
	// Client is the name that it gave itself.
	Client   string
	Address  string
	Protocol string
}

// A Subscriber is one client's subscriptions and mailbox.
type Subscriber struct {
	Mailbox
	id     uint64
	caller *Caller
	peer   atomic.Pointer[Peer]
	live   *hub.Subscriber

	// changing keeps a recheck from falling between a check and its subscription.
	changing sync.Mutex

	// In a cluster, a confirmation is held back until every node knows of its change.
	term            *cluster.Term
	begun, finished atomic.Uint64 // changes
	known           uint64        // changes that every node knows of; belongs to Take
}

// NewSubscriber returns a subscriber with no subscription. It must be closed.
func (c *Caller) NewSubscriber(peer Peer, encoder hub.Encoder) (*Subscriber, error) {
	b := c.broker
	term, refusal := b.term()
	if refusal != nil {
		return nil, refusal
	}
	live := b.hub.NewSubscriber(encoder)
	s := &Subscriber{Mailbox: live, id: b.sessions.newID(), caller: c, live: live, term: term}
	s.SetPeer(peer)
	if err := b.register(s); err != nil {
		live.Close(err)
		return nil, err
	}
	context.AfterFunc(live.Context(), func() {
		b.sessions.remove(s)
		if cause := AsError(context.Cause(live.Context())); cause != nil && cause.Reason != ShuttingDown {
			b.recordCut(s.id, *s.peer.Load(), c, cause)
		}
	})
	return s, nil
}

// SetPeer changes how the subscriber is described.
func (s *Subscriber) SetPeer(peer Peer) { s.peer.Store(&peer) }

// CheckTopic says why Subscribe would refuse a topic, limits aside, so that a
// command with many can be refused whole.
func (c *Caller) CheckTopic(topic hub.Topic) *Error {
	user, err := c.user()
	if err != nil {
		return err
	}
	return checkTopic(user, topic)
}

// Subscribe adds a subscription and queues its confirmation, or refuses it.
func (s *Subscriber) Subscribe(topic hub.Topic) *Error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.caller.CheckTopic(topic); err != nil {
		return err
	}
	defer s.change()()
	return AsError(s.live.Subscribe(topic))
}

// Unsubscribe removes a subscription and queues its confirmation, or refuses the
// name.
func (s *Subscriber) Unsubscribe(kind hub.Kind, name string) *Error {
	if err := checkName(kind.String()+" name", name); err != nil {
		return err
	}
	if s.term != nil {
		s.withdraw(kind, hub.Topic{Kind: kind, Name: name})
	}
	defer s.change()()
	s.live.Unsubscribe(kind, name)
	return nil
}

// UnsubscribeAll removes and confirms each subscription of one kind.
func (s *Subscriber) UnsubscribeAll(kind hub.Kind) {
	if s.term != nil {
		s.withdraw(kind, s.live.Topics()...)
	}
	defer s.change()()
	s.live.UnsubscribeAll(kind)
}

// Reset removes every subscription and confirms nothing.
func (s *Subscriber) Reset() {
	defer s.change()()
	s.live.Reset()
}

// change brackets a change of subscriptions.
func (s *Subscriber) change() (finish func()) {
	s.begun.Add(1)
	return func() { s.finished.Add(1) }
}

// Take is [hub.Subscriber.Take]. In a cluster it hands over nothing unless this node
// is still a member, since the others may have been publishing without it.
func (s *Subscriber) Take(dst []*hub.Chunk, limit int) ([]*hub.Chunk, error) {
	chunks, err := s.live.Take(dst, limit)
	if s.term == nil || err != nil {
		return chunks, err
	}
	if finished := s.finished.Load(); len(chunks) > len(dst) && s.begun.Load() != s.known {
		defer s.live.Excuse()() // a lost node holds this up for seconds
		err, s.known = s.term.Sync(context.Background()), finished
	} else {
		err = s.term.Check()
	}
	if err != nil {
		s.live.Close(err)
		return dst, err
	}
	return chunks, nil
}

// Close removes the subscriptions and discards what was waiting.
func (s *Subscriber) Close() { s.live.Close(io.ErrClosedPipe) }

func (s *Subscriber) recheck() *Error {
	s.changing.Lock()
	defer s.changing.Unlock()
	user, err := s.caller.user()
	if err != nil {
		return err
	}
	for _, topic := range s.live.Topics() {
		if err := requireTopic(user, topic); err != nil {
			return err
		}
	}
	return nil
}

func (s *Subscriber) end(cause *Error) {
	if cause.Reason == ShuttingDown {
		s.live.Finish(cause)
	} else {
		s.live.Close(cause)
	}
}
