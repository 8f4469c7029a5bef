package hub

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub/match"
)

// ErrSlowConsumer ends a subscriber that fell too far behind. It comes wrapped, with
// the limit concerned.
var ErrSlowConsumer = errors.New("slow consumer")

// A Subscriber is a set of subscriptions and the mailbox that they fill. One
// goroutine reads it, with Take and Ready; any may call the other methods.
type Subscriber struct {
	mailbox mailbox
	ended   context.Context
	end     context.CancelCauseFunc
	written atomic.Int64 // bytes of its own since it was last paced
	index   int          // in the hub's subscribers, under their lock; negative once removed

	topicsMu sync.Mutex
	topics   [2]match.Table[*subscription] // by Kind
}

// NewSubscriber returns a subscriber with no subscription. It must be closed.
func (h *Hub) NewSubscriber(encoder Encoder) *Subscriber {
	s := &Subscriber{mailbox: mailbox{
		hub: h, ready: make(chan struct{}, 1), encoder: encoder, asleep: true, idle: true,
	}}
	s.ended, s.end = context.WithCancelCause(context.Background())
	h.addSubscriber(s)
	return s
}

// Write queues the caller's own events, already encoded, behind all that wait.
// It copies them.
func (s *Subscriber) Write(events []byte) {
	result, size := s.mailbox.write(func(Encoder, []byte) []byte { return events })
	s.written.Add(int64(size))
	s.settle(result)
}

// Hold keeps messages back until Release, so that confirmations and what is
// written meanwhile come first, with no message among them.
func (s *Subscriber) Hold() {
	s.mailbox.mu.Lock()
	defer s.mailbox.mu.Unlock()
	s.mailbox.holding = true
}

// Release queues the messages that have come since Hold.
func (s *Subscriber) Release() {
	s.mailbox.mu.Lock()
	result := s.mailbox.release()
	s.mailbox.mu.Unlock()
	s.settle(result)
}

// settle follows a command, with no lock held. A flood of commands is paced as a
// publisher is; a few pass at once, however many messages wait.
func (s *Subscriber) settle(result outcome) {
	switch result {
	case queuedAsleep:
		s.mailbox.wake()
	case overflowed:
		s.detach()
	case queued, refused:
	}
	h := s.mailbox.hub
	if h.overfull.Load() {
		h.shed()
	}
	if s.written.Load() > int64(h.runBytes) {
		s.written.Store(0)
		s.mailbox.awaitRoom(s.ended, stallAfter)
	}
}

// SetEncoder changes the format of the events that are queued from now on.
func (s *Subscriber) SetEncoder(encoder Encoder) {
	s.mailbox.mu.Lock()
	defer s.mailbox.mu.Unlock()
	s.mailbox.encoder = encoder
}

// Take appends the oldest waiting chunks to dst, up to limit bytes but at least
// one, and the caller releases them. If none waits it appends nothing: then wait
// on Ready or, if there is an error, stop, for the subscriber has ended.
func (s *Subscriber) Take(dst []*Chunk, limit int) ([]*Chunk, error) {
	return s.mailbox.take(dst, limit)
}

// Ready signals that Take, which found nothing, is worth another try.
func (s *Subscriber) Ready() <-chan struct{} { return s.mailbox.ready }

// Finish ends the subscriber gently: its reader gets what is waiting, and then
// cause, which must not be nil. Close must still be called.
func (s *Subscriber) Finish(cause error) {
	s.mailbox.end(cause, false)
	s.Reset()
	s.end(s.cause())
}

// Close ends the subscriber and discards what is waiting. Its reader gets cause,
// which must not be nil.
func (s *Subscriber) Close(cause error) {
	s.mailbox.end(cause, true)
	s.detach()
}

// detach removes all traces of a subscriber whose mailbox has ended.
func (s *Subscriber) detach() {
	s.Reset()
	s.mailbox.hub.removeSubscriber(s)
	s.end(s.cause())
}

func (s *Subscriber) cause() error {
	s.mailbox.mu.Lock()
	defer s.mailbox.mu.Unlock()
	return s.mailbox.err
}

// Context is cancelled, with the cause, once the subscriber has ended and holds
// no subscription, whether or not anybody is reading it.
func (s *Subscriber) Context() context.Context { return s.ended }

// Backlog is the number of bytes that wait for the reader.
func (s *Subscriber) Backlog() int {
	s.mailbox.mu.Lock()
	defer s.mailbox.mu.Unlock()
	return s.mailbox.backlog
}
