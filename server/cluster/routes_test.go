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
	unsubscribing.addLeaving([]hub.Topic{topic}, 1)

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
