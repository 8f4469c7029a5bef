package check_test

import (
	"slices"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// A script is a short history of a faultless server, for a test to tamper with.
type script struct {
	history.History
	clock history.Time

	publisher, reader, first, second, consumer *history.Session
	// The publishes, in order: one before the reader subscribes, four that it gets,
	// and one after it has unsubscribed.
	early, one, two, three, kept, late *history.Publish
	bad, guarded                       *history.Publish
}

func newScript() *script {
	s := &script{History: history.History{Nodes: 1, BufferBytes: 1500, Durables: []history.Durable{{Name: "d", Pattern: "kept.*"}}}}
	s.publisher, s.reader, s.first, s.second, s.consumer = s.open("publisher"), s.open("reader"), s.open("first"), s.open("second"), s.open("consumer")
	s.publisher.Guest, s.first.Group, s.second.Group, s.consumer.Durable = true, "g", "g", "d"

	s.early = s.publish("a", 0)
	s.ask(s.reader, history.Subscribe, "a", 1)
	s.ask(s.reader, history.Psubscribe, "*b", 2)
	s.ask(s.first, history.Subscribe, "a", 1)
	s.ask(s.second, history.Subscribe, "a", 1)
	s.one = s.publish("a", 2, s.reader, s.first)
	s.two = s.publish("a", 2, s.reader, s.second)
	s.bad = s.publish("a", 0)
	s.bad.Bad, s.bad.Refusal = true, history.TooLarge
	s.three = s.publish("a", 2, s.reader, s.first)
	s.kept = s.publish("kept.b", 1)
	s.kept.Stored = 1
	s.deliver(s.reader, history.Pmessage, "*b", s.kept)
	delivery := s.deliver(s.consumer, history.Delivery, "", s.kept)
	delivery.Sequence, delivery.Acked = 7, true
	s.guarded = s.publish(history.Guarded, 0)
	for _, session := range []*history.Session{s.reader, s.first, s.second} {
		s.ask(session, history.Unsubscribe, "a", map[bool]int{true: 1}[session == s.reader])
	}
	s.late = s.publish("a", 0)
	s.ask(s.reader, history.Ping, "token", 0)
	for _, session := range s.Sessions {
		session.End = s.tick()
	}
	return s
}

func (s *script) tick() history.Time {
	s.clock += time.Second
	return s.clock
}

func (s *script) open(client string) *history.Session {
	session := &history.Session{ID: len(s.Sessions), Client: client, Start: s.tick(), Open: true, Ending: history.Closed}
	session.End = session.Start + time.Minute
	s.Sessions = append(s.Sessions, session)
	return session
}

func (s *script) ask(session *history.Session, kind history.Kind, name string, count int) {
	session.Commands = append(session.Commands, history.Command{At: s.tick(), Kind: kind, Names: []string{name}})
	session.Events = append(session.Events, history.Event{At: s.tick(), Kind: kind, Name: name, Count: count})
}

func (s *script) publish(channel string, receivers int, to ...*history.Session) *history.Publish {
	p := &history.Publish{ID: len(s.Publishes), Session: s.publisher.ID, Channel: channel, Size: 400, Start: s.tick(), End: s.tick(), Receivers: receivers}
	s.Publishes = append(s.Publishes, p)
	for _, session := range to {
		s.deliver(session, history.Message, channel, p)
	}
	return p
}

func (s *script) deliver(to *history.Session, kind history.Kind, name string, p *history.Publish) *history.Event {
	to.Events = append(to.Events, history.Event{At: s.tick(), Kind: kind, Name: name, Channel: p.Channel, Publish: p.ID})
	return &to.Events[len(to.Events)-1]
}

// index returns where a session got a publish.
func index(session *history.Session, p *history.Publish) int {
	return slices.IndexFunc(session.Events, func(e history.Event) bool { return e.Carries() && e.Publish == p.ID })
}

func event(session *history.Session, p *history.Publish) *history.Event {
	return &session.Events[index(session, p)]
}

func drop(session *history.Session, p *history.Publish) {
	i := index(session, p)
	session.Events = slices.Delete(session.Events, i, i+1)
}

// insert gives a session one more event, before the publish that it did get.
func insert(session *history.Session, before *history.Publish, e history.Event) {
	session.Events = slices.Insert(session.Events, index(session, before), e)
}

// endBefore ends a session where it would have got a publish.
func endBefore(session *history.Session, p *history.Publish, reason history.Reason) {
	session.Events, session.Ending = session.Events[:index(session, p)], reason
}

// fault adds a fault that lasts until a session's end.
func (s *script) fault(kind history.FaultKind, session *history.Session) *history.Fault {
	f := &history.Fault{Kind: kind, Client: session.Client, Node: session.Node, Start: session.Start, End: session.End}
	s.Faults = append(s.Faults, f)
	return f
}
