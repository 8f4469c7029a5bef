package hub

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pubsub/pubsub/hub/match"
)

// Refusals of a subscription. They come wrapped, with the limit or name concerned.
var (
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
	if held, found := s.topics[topic.Kind].Get(topic.Name); found {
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
	a, err := h.findOrAddAudience(topic.Name, pattern, s.topics[Pattern].Len())
	if err != nil {
		return refused, err
	}
	place := a.add(s, topic.Group)
	s.topics[topic.Kind].Put(a.name, place)
	h.observe(place)
	return s.confirm(topic.Kind, true, topic.Name), nil
}

// MarkLeaving tells [Options.Observe] that a subscription in a group is about to be
// removed, and reports whether there is one. It gets messages until then.
func (s *Subscriber) MarkLeaving(kind Kind, name string) bool {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	place, found := s.topics[kind].Get(name)
	if !found || place.group == nil {
		return false
	}
	h := s.mailbox.hub
	lock := h.lockOf(kind, name)
	lock.Lock()
	defer lock.Unlock()
	if !place.leaving {
		place.leaving = true
		place.group.leaving++
		h.observe(place)
	}
	return true
}

// Unsubscribe removes a subscription, if it is there, and queues a confirmation.
func (s *Subscriber) Unsubscribe(kind Kind, name string) {
	s.topicsMu.Lock()
	if place, found := s.topics[kind].Get(name); found {
		s.topics[kind].Delete(name)
		s.mailbox.hub.leave(place)
	}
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
		for _, place := range s.topics[kind].All() {
			s.mailbox.hub.leave(place)
		}
		s.topics[kind] = match.Table[*subscription]{}
	}
}

// leave takes the write lock, so no publisher is still delivering when it returns.
func (h *Hub) leave(place *subscription) {
	kind, name := place.audience.kind, place.audience.name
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

// Count is the number of channels plus patterns that the subscriber holds.
func (s *Subscriber) Count() int {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	return s.count()
}

func (s *Subscriber) count() int {
	return s.topics[Channel].Len() + s.topics[Pattern].Len()
}

// Topics lists the subscriptions, in no order.
func (s *Subscriber) Topics() []Topic { return s.SomeTopics(math.MaxInt) }

// SomeTopics lists any limit of the subscriptions.
func (s *Subscriber) SomeTopics(limit int) []Topic {
	s.topicsMu.Lock()
	defer s.topicsMu.Unlock()
	topics := make([]Topic, 0, min(s.count(), limit))
	for kind := range s.topics {
		for name, place := range s.topics[kind].All() {
			if len(topics) == limit {
				return topics
			}
			topics = append(topics, Topic{Kind: Kind(kind), Name: name, Group: place.groupName()})
		}
	}
	return topics
}
