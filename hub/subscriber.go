package hub

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub/match"
)

// Errors of a subscriber. They come wrapped, with the limit or name concerned.
var (
	// ErrSlowConsumer ends a subscriber that fell too far behind.
	ErrSlowConsumer = errors.New("slow consumer")
	// ErrTooManySubscriptions refuses a name past [Options.MaxSubscriptions].
	ErrTooManySubscriptions = errors.New("too many subscriptions")
	// ErrGroupConflict refuses a name that is already held under another group.
	ErrGroupConflict = errors.New("already subscribed under another group")
	// ErrEmptyName refuses a topic without a name.
	ErrEmptyName = errors.New("the name is empty")
)

// A Kind says how a name is matched against channels.
type Kind uint8

// The kinds of name.
const (
	Channel Kind = iota // literally
	Pattern             // as a Redis glob
)

func (k Kind) String() string { return [...]string{"channel", "pattern"}[k] }

// A Topic is what one subscription asks for.
type Topic struct {
	Kind Kind
	Name string
	// Group, if set, shares the messages among those that hold Name under it.
	Group string
}

// A Subscriber is a set of subscriptions and the mailbox that they fill. One
// goroutine reads it, with Take and Ready; any may call the other methods.
type Subscriber struct {
	mailbox mailbox
	ended   context.Context
	end     context.CancelCauseFunc
	written atomic.Int64 // bytes of its own since it was last paced

	topicsMu sync.Mutex
	topics   [2]table[string, *subscription] // by Kind
}

// NewSubscriber returns a subscriber with no subscription. It must be closed.
func (h *Hub) NewSubscriber(encoder Encoder) *Subscriber {
	s := &Subscriber{mailbox: mailbox{
		hub: h, ready: make(chan struct{}, 1), encoder: encoder, asleep: true, idle: true,
	}}
	s.ended, s.end = context.WithCancelCause(context.Background())
	h.subscribersMu.Lock()
	defer h.subscribersMu.Unlock()
	h.subscribers.put(s, struct{}{})
	return s
}

// Subscribe adds a subscription, unless it is there already, and queues its
// confirmation. After an error nothing has changed and nothing is queued.
func (s *Subscriber) Subscribe(topic Topic) error {
	var pattern *match.Pattern
	if topic.Name == "" {
		return ErrEmptyName
	}
	if topic.Kind == Pattern {
		var err error
		if pattern, err = match.Compile(topic.Name); err != nil {
			return err
		}
	}
	result, err := s.subscribe(topic, pattern)
	s.settle(result)
	return err
}

func (s *Subscriber) subscribe(topic Topic, pattern *match.Pattern) (outcome, error) {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	h := s.mailbox.hub
	if s.mailbox.lag.Load() == lagEnded {
		return refused, s.cause()
	}
	if held := s.topics[topic.Kind].entries[topic.Name]; held != nil {
		if held.groupName() != topic.Group {
			return refused, fmt.Errorf("%w (%q): unsubscribe first", ErrGroupConflict, held.groupName())
		}
		return s.confirm(topic.Kind, true, topic.Name), nil
	}
	if limit := h.options.MaxSubscriptions; s.count() >= limit {
		return refused, fmt.Errorf("%w: the limit is %d for one subscriber", ErrTooManySubscriptions, limit)
	}

	lock := h.lockOf(topic.Kind, topic.Name)
	lock.Lock()
	defer lock.Unlock()
	a, err := h.findOrAddAudience(topic.Name, pattern, len(s.topics[Pattern].entries))
	if err != nil {
		return refused, err
	}
	place := a.add(s, topic.Group)
	s.topics[topic.Kind].put(a.name, place)
	h.observe(place)
	return s.confirm(topic.Kind, true, topic.Name), nil
}

// Unsubscribe removes a subscription, if it is there, and queues a confirmation.
func (s *Subscriber) Unsubscribe(kind Kind, name string) {
	s.topicsMu.Lock()
	s.leave(kind, name)
	result := s.confirm(kind, false, name)
	s.topicsMu.Unlock()
	s.settle(result)
}

// UnsubscribeAll unsubscribes from each name of one kind, in sorted order. If
// there is none, it queues one confirmation with no name.
func (s *Subscriber) UnsubscribeAll(kind Kind) {
	topics := slices.DeleteFunc(s.Topics(), func(t Topic) bool { return t.Kind != kind })
	slices.SortFunc(topics, func(a, b Topic) int { return strings.Compare(a.Name, b.Name) })
	if len(topics) == 0 {
		s.Unsubscribe(kind, "")
	}
	for _, topic := range topics {
		s.Unsubscribe(kind, topic.Name)
	}
}

// Reset removes every subscription and confirms nothing.
func (s *Subscriber) Reset() {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	for kind := range s.topics {
		for name := range s.topics[kind].entries {
			s.leave(Kind(kind), name)
		}
	}
}

// leave takes the write lock, so no publisher is still delivering when it returns.
func (s *Subscriber) leave(kind Kind, name string) {
	place := s.topics[kind].entries[name]
	if place == nil {
		return
	}
	s.topics[kind].delete(name)
	h := s.mailbox.hub
	lock := h.lockOf(kind, name)
	lock.Lock()
	defer lock.Unlock()
	if place.audience.remove(place); place.audience.size == 0 {
		h.removeAudience(kind, name)
	}
	h.observe(place)
}

func (s *Subscriber) confirm(kind Kind, subscribed bool, name string) outcome {
	c := Confirmation{Kind: kind, Subscribed: subscribed, Name: name, Count: s.count()}
	result, size := s.mailbox.write(func(e Encoder, dst []byte) []byte { return e.AppendConfirmation(dst, c) })
	s.written.Add(int64(size))
	return result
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
	h := s.mailbox.hub
	h.subscribersMu.Lock()
	h.subscribers.delete(s)
	h.subscribersMu.Unlock()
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

// Count is the number of channels plus patterns that the subscriber holds.
func (s *Subscriber) Count() int {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	return s.count()
}

func (s *Subscriber) count() int {
	return len(s.topics[Channel].entries) + len(s.topics[Pattern].entries)
}

// Group is the group under which the subscriber holds a name, if any.
func (s *Subscriber) Group(kind Kind, name string) string {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	if place := s.topics[kind].entries[name]; place != nil {
		return place.groupName()
	}
	return ""
}

// Topics lists the subscriptions, in no order.
func (s *Subscriber) Topics() []Topic { return s.SomeTopics(math.MaxInt) }

// SomeTopics lists any limit of the subscriptions.
func (s *Subscriber) SomeTopics(limit int) []Topic {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	topics := make([]Topic, 0, min(s.count(), limit))
	for kind := range s.topics {
		for name, place := range s.topics[kind].entries {
			if len(topics) == limit {
				return topics
			}
			topics = append(topics, Topic{Kind: Kind(kind), Name: name, Group: place.groupName()})
		}
	}
	return topics
}

// Backlog is the number of bytes that wait for the reader.
func (s *Subscriber) Backlog() int {
	s.mailbox.mu.Lock()
	defer s.mailbox.mu.Unlock()
	return s.mailbox.backlog
}
