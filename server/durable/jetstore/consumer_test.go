package jetstore_test

import (
	"strings"
	"testing"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
)

func TestADetachReportsAcksThatWereNotSaved(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a := join(t, servers, "c")
	a.Put(durable.Settings{Name: "d"})
	a.Publish("d", "1")
	first := a.Attach("d", "worker", 0)
	first.Want("1")
	// A consumer that has been replaced can still ack, and its end is no failure of the store's.
	second := a.Attach("d", "worker", 0)
	first.WantEnd(durable.ErrReplaced)

	limitAccount(t, servers, 1)
	first.Ack(first.Sequences("1"))
	second.WantEnd(durable.ErrUnavailable)
	_ = first.Detach(durable.Detached) // waits for the ack's round
	limitAccount(t, servers, -1)
	a.WantBacklog("d", 1)
	a.Refused(first.Detach(durable.Detached), durable.ErrUnavailable, "out of space")
	a.Refused(second.Detach(durable.Detached), durable.ErrUnavailable)
}

func TestReadAheadIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a := join(t, servers, "c")
	a.Put(durable.Settings{Name: "d"})
	holder := a.Attach("d", "", 0)
	large := strings.Repeat("x", 400<<10)
	for _, number := range numbers(0, 8) {
		a.Publish("d", number+large)
		holder.Read()
	}
	a.Must(holder.Detach(durable.Detached))

	b := join(t, servers, "c")
	for _, n := range []*node{a, b} {
		before := n.link.fetches.Load()
		r := n.Attach("d", "", 1)
		r.Read()
		if fetched := n.link.fetches.Load() - before; fetched == 0 || fetched > 2 {
			t.Errorf("one message took %d fetches of 400 KiB", fetched)
		}
		n.Must(r.Detach(durable.Detached))
	}
}
