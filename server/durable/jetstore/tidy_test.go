package jetstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
)

// wantRecords waits until cluster "c" has that many JetStream messages of a kind.
func (n *node) wantRecords(kind string, want int) {
	n.Helper()
	stream := n.stream("c")
	n.eventually(fmt.Sprintf("%d of kind %s are left", want, kind), func() bool {
		info, err := stream.Info(n.Ctx, jetstream.WithSubjectFilter("*.*.*."+kind+".*"))
		n.Must(err)
		got := 0
		for _, count := range info.State.Subjects {
			got += int(count)
		}
		return got == want
	})
}

func TestSpaceComesBack(t *testing.T) {
	t.Parallel()
	a := join(t, natstest.Start(t, 1), "c")
	a.Put(durable.Settings{Name: "d"})
	large := strings.Repeat("x", 1<<20) // in three parts
	for _, payload := range []string{"1", large, "2", large + "3", "4"} {
		a.Publish("d", payload)
	}
	r := a.Attach("d", "", 0)
	r.Want("1", large, "2", large+"3", "4")
	r.Ack(r.Sequences("1", "2", large+"3", "4"))
	a.wantRecords("chunk", 3)
	a.Reopen()
	a.Attach("d", "", 0).Want(large + "#2")
	a.Must(a.Store.Delete(a.Ctx, "d"))
	a.wantRecords("chunk", 0)
}

func TestOldSettingsArePurgedHoweverOftenTheyChange(t *testing.T) {
	t.Parallel()
	a := join(t, natstest.Start(t, 1), "c")
	for failures := range 3 {
		a.Put(durable.Settings{Name: "d", MaxFailures: failures})
		a.Store.(*jetstore.Store).Age(6 * time.Minute)
	}
	a.wantRecords("settings", 2)
	a.Reopen()
	if got := a.Status("d").Settings.MaxFailures; got != 2 {
		t.Fatalf("the settings that are left have max_failures %d", got)
	}

	a.Must(a.Store.Delete(a.Ctx, "d"))
	a.Store.(*jetstore.Store).Age(11 * time.Minute)
	a.wantRecords("settings", 0)
	a.Put(durable.Settings{Name: "d"})
}
