package cluster

import (
	"io"
	"testing"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
)

// The moment at which both are on their way out is too short to meet from outside.
func TestAStoppingNodeIsPreferredToAMemberThatIsUnsubscribing(t *testing.T) {
	topic := hub.Topic{Name: "jobs", Group: "workers"}
	var stopping, unsubscribing routes
	stopping.announce(topic, 1, 0)
	stopping.setStopping()
	unsubscribing.announce(topic, 1, 1)

	wanted := new(peer)
	group := interest{holders: []holder{
		{peer: new(peer), standing: unsubscribing.table.get(nil, topic)},
		{peer: wanted, standing: stopping.table.get(nil, topic)},
	}}
	for range len(group.holders) {
		if group.next() != wanted {
			t.Fatal("a message went to the member that may be gone before it arrives")
		}
	}
}

func TestANodeIsRankedByWhoStaysAtEveryStepOfAnUnsubscribe(t *testing.T) {
	topic := hub.Topic{Name: "jobs", Group: "workers"}
	var r routes
	want := func(when string, s standing) {
		t.Helper()
		if got := r.table.get(nil, topic); got != s {
			t.Errorf("%s: got %+v, want %+v", when, got, s)
		}
	}
	h := hub.New(hub.Options{Observe: r.announce})
	join := func() *hub.Subscriber {
		s := h.NewSubscriber(wire.Events{})
		if err := s.Subscribe(topic); err != nil {
			t.Fatal(err)
		}
		return s
	}
	staying := join()
	for name, leave := range map[string]func(*hub.Subscriber){
		"unsubscribed": func(s *hub.Subscriber) { s.Unsubscribe(topic.Kind, topic.Name) },
		"hung up":      func(s *hub.Subscriber) { s.Close(io.EOF) },
	} {
		s := join()
		s.MarkLeaving(topic.Kind, topic.Name)
		want("one of two is leaving", standing{2, rankReady, 1})
		leave(s)
		want("it has "+name, standing{1, rankReady, 1})
	}
	join().MarkLeaving(topic.Kind, topic.Name)
	staying.Close(io.EOF)
	want("the other has hung up", standing{1, rankLeaving, 1})
}
