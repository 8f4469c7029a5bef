package check

import (
	"fmt"
	"slices"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// A stream is a subscriber's session, replayed against a model of Redis.
type stream struct {
	*history.Session
	subscriptions []*subscription
	// horizon is the latest start of anything that the stream heard of. A mailbox is a
	// queue, so whatever was put in it before then has been received.
	horizon history.Time
	// latest is the last publish that it received from each publisher.
	latest map[int]int

	answers  int
	verdicts []verdict
	// misstep is the first answer that Redis would not have given. The replay stops there.
	misstep string
	// strays are the messages that came outside a subscription.
	strays []*history.Event

	held    map[topic]*subscription
	pending []history.Command // not yet answered in full
	named   int               // answers so far to the first of them
}

// A verdict is the answer to one name of a subscribe.
type verdict struct {
	command history.Command
	name    string
	event   *history.Event
}

// A subscription is one spell of holding a topic.
type subscription struct {
	topic
	stream *stream
	// The server surely held it from confirmed to leaving, and surely not outside
	// asked to gone.
	asked, confirmed, leaving, gone history.Time
	// complete says that its end was confirmed, so it has received all that it will.
	complete bool
	copies   map[int]int // by publish
}

// covers reports whether the subscription was surely held all through a publish.
func (s *subscription) covers(p *history.Publish) bool {
	return s.confirmed < p.Start && p.End < s.leaving
}

// touches reports whether it may have been held at some moment of a publish.
func (s *subscription) touches(p *history.Publish) bool {
	return s.asked <= p.End && p.Start <= s.gone
}

// settled reports whether it would have received an acknowledged publish, had that
// been queued for it.
func (s *subscription) settled(p *history.Publish) bool {
	return s.complete || p.End < s.stream.horizon || p.ID < s.stream.latest[p.Session]
}

func topicOf(kind history.Kind, name string) topic {
	return topic{kind == history.Psubscribe || kind == history.Punsubscribe || kind == history.Pmessage, name}
}

func adds(kind history.Kind) bool { return kind == history.Subscribe || kind == history.Psubscribe }

func (a *analysis) replay(session *history.Session) *stream {
	s := &stream{Session: session, latest: map[int]int{}, held: map[topic]*subscription{}, pending: session.Commands}
	for i := 0; i < len(s.Events) && s.misstep == ""; i++ {
		e := &s.Events[i]
		if !e.Carries() {
			s.answer(e)
		} else if p := a.carried(e); p != nil {
			s.receive(e, p)
		}
	}
	s.assumePending()
	gone := a.noticed(session)
	for _, sub := range s.held {
		sub.gone = gone
	}
	return s
}

func (s *stream) receive(e *history.Event, p *history.Publish) {
	s.horizon = max(s.horizon, p.Start)
	s.latest[p.Session] = max(s.latest[p.Session], p.ID)
	if sub := s.held[topicOf(e.Kind, e.Name)]; sub != nil {
		sub.copies[p.ID]++
	} else {
		s.strays = append(s.strays, e)
	}
}

func (s *stream) answer(e *history.Event) {
	s.answers++
	if len(s.pending) == 0 {
		s.misstep = fmt.Sprintf("%s %q at %s answers no command", e.Kind, e.Name, e.At)
		return
	}
	c := s.pending[0]
	if !s.apply(c, e) {
		s.misstep = fmt.Sprintf("%s %q, sent at %s, was answered with %s %q and a count of %d, where it holds %d",
			c.Kind, c.Names, c.At, e.Kind, e.Name, e.Count, len(s.held))
		return
	}
	if adds(c.Kind) {
		s.verdicts = append(s.verdicts, verdict{c, c.Names[s.named], e})
	}
	s.horizon = max(s.horizon, c.At)
	if s.named++; s.named >= len(c.Names) && (len(c.Names) > 0 || !s.holdsAny(c.Kind)) {
		s.pending, s.named = s.pending[1:], 0
	}
}

// apply changes the model as the next answer to c does, and reports whether e is
// that answer.
func (s *stream) apply(c history.Command, e *history.Event) bool {
	if e.Kind == history.Rejected {
		return adds(c.Kind) // the isolation and rights checkers judge its reason
	}
	t := topicOf(e.Kind, e.Name)
	sub := s.held[t]
	switch {
	case e.Kind != c.Kind:
		return false
	case len(c.Names) > 0 && e.Name != c.Names[s.named]:
		return false
	case len(c.Names) == 0 && sub == nil && (e.Name != "" || s.holdsAny(c.Kind)):
		return false
	case c.Kind == history.Ping:
		return true
	case adds(c.Kind) && sub == nil:
		s.add(t, c.At).confirmed = e.At
	case !adds(c.Kind) && sub != nil:
		sub.leaving, sub.gone, sub.complete = c.At, e.At, true
		delete(s.held, t)
	}
	return e.Count == len(s.held)
}

func (s *stream) holdsAny(kind history.Kind) bool {
	for t := range s.held {
		if t == topicOf(kind, t.name) {
			return true
		}
	}
	return false
}

func (s *stream) add(t topic, asked history.Time) *subscription {
	sub := &subscription{
		topic: t, stream: s, copies: map[int]int{},
		asked: asked, confirmed: history.Never, leaving: history.Never,
	}
	s.held[t] = sub
	s.subscriptions = append(s.subscriptions, sub)
	return sub
}

// assumePending allows for the commands that the server may have obeyed unheard.
func (s *stream) assumePending() {
	for i, c := range s.pending {
		names := c.Names
		if i == 0 && len(names) > 0 {
			names = names[s.named:]
		}
		switch {
		case adds(c.Kind):
			for _, name := range names {
				if t := topicOf(c.Kind, name); s.held[t] == nil && !c.Bad {
					s.add(t, c.At)
				}
			}
		case c.Kind != history.Ping:
			for t, sub := range s.held {
				if t == topicOf(c.Kind, t.name) && (len(names) == 0 || slices.Contains(names, t.name)) {
					sub.leaving = min(sub.leaving, c.At)
				}
			}
		}
	}
}

func (a *analysis) subscriptions(yield func(*subscription) bool) {
	for _, s := range a.streams {
		for _, sub := range s.subscriptions {
			if !yield(sub) {
				return
			}
		}
	}
}
