package cluster

import (
	"testing"

	"github.com/pubsub/pubsub/hub"
)

// The moment at which both are on their way out is too short to meet from outside.
func TestAStoppingNodeIsPreferredToAMemberThatIsUnsubscribing(t *testing.T) {
	topic := hub.Topic{Name: "jobs", Group: "workers"}
	var stopping, unsubscribing routes
	stopping.announce(topic, 1)
	stopping.setStopping()
	unsubscribing.announce(topic, 1)
	unsubscribing.leave([]hub.Topic{topic}, func() {})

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
	r.announce(topic, 2)
	done := r.leave([]hub.Topic{topic}, func() { want("one of two is leaving", standing{2, rankReady, 1}) })
	r.announce(topic, 1)
	want("it has gone", standing{1, rankReady, 1})
	done()
	want("it is done", standing{1, rankReady, 1})

	r.announce(topic, 2)
	done = r.leave([]hub.Topic{topic}, func() { r.announce(topic, 1) })
	want("the other hung up meanwhile", standing{1, rankLeaving, 1})
	r.announce(topic, 0)
	done()
	r.announce(topic, 1)
	want("a new one has come", standing{1, rankReady, 1})
}
