package jetstore_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

// tryPublish stores one message, or says why it may not have.
func (n *node) tryPublish(channel, payload string) error {
	commit := n.Store.Append(storetest.Messages(channel, payload), nil)
	if err := commit.Wait(n.Ctx); err != nil {
		return err
	}
	_, err := commit.Outcome(0)
	return err
}

// recover waits until the node can be used again.
func (n *node) recover() {
	n.Helper()
	n.eventually("the node works again", func() bool { return n.Store.(*jetstore.Store).Refresh(n.Ctx) == nil })
}

func TestServersLost(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T, *natstest.Servers){
		"OrderSurvivesTheLossOfTheLeader":     orderSurvivesTheLossOfTheLeader,
		"DurablesSurviveARestartOfAllOfNATS":  durablesSurviveARestartOfAllOfNATS,
		"NothingIsAcknowledgedWithoutAQuorum": nothingIsAcknowledgedWithoutAQuorum,
	}, func(t *testing.T, test func(*testing.T, *natstest.Servers)) { test(t, natstest.Start(t, 3)) })
}

func orderSurvivesTheLossOfTheLeader(t *testing.T, servers *natstest.Servers) {
	const total = 300
	a, b := join(t, servers, "c"), join(t, servers, "c")
	a.Put(durable.Settings{Name: "one", Channels: []string{"c"}})
	a.Put(durable.Settings{Name: "two", Channels: []string{"c"}})
	info := a.stream("c").CachedInfo()
	if info.Config.Replicas != 3 {
		t.Fatalf("the stream has %d copies", info.Config.Replicas)
	}
	leader, err := strconv.Atoi(strings.TrimPrefix(info.Cluster.Leader, "nats"))
	a.Must(err)

	underWay, unknown := make(chan struct{}), map[string]bool{}
	var publisher errgroup.Group
	publisher.Go(func() error {
		for i, payload := range numbers(0, total) {
			if i == total/10 {
				close(underWay)
			}
			for err := a.tryPublish("c", payload); err != nil; err = a.tryPublish("c", payload) {
				if unknown[payload] = true; !errors.Is(err, durable.ErrUnavailable) || a.Ctx.Err() != nil {
					return err
				}
			}
		}
		return nil
	})
	<-underWay
	servers.Stop(leader)
	a.Must(publisher.Wait())

	b.recover()
	for _, name := range []string{"one", "two"} {
		r, previous := b.Attach(name, "", 0), ""
		for _, want := range numbers(0, total) {
			got := string(r.Read().Message.Payload)
			for got == previous && unknown[got] {
				got = string(r.Read().Message.Payload)
			}
			if previous = got; got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}
}

func durablesSurviveARestartOfAllOfNATS(t *testing.T, servers *natstest.Servers) {
	a, b := join(t, servers, "c"), join(t, servers, "c")
	a.Put(durable.Settings{Name: "d"})
	a.Publish("d", "1", "2")
	r := b.Attach("d", "worker", 0)
	r.Want("1", "2")
	r.Ack(r.Sequences("1"))
	b.WantBacklog("d", 1)
	for i := range 3 {
		servers.Stop(i)
	}
	for i := range 3 {
		servers.Restart(i)
	}
	a.recover()
	b.recover()
	a.Publish("d", "3")
	b.Attach("d", "worker", 0).Want("2#2", "3")
}

func TestMoreThanAThousandDurablesShareAPublish(t *testing.T) {
	t.Parallel()
	const count = 1100
	servers := natstest.Start(t, 1)
	a := join(t, servers, "c")
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range numbers(0, count) {
		group.Go(func() error {
			_, err := a.Store.Put(a.Ctx, durable.Settings{Name: name, Channels: []string{"c"}})
			return err
		})
	}
	a.Must(group.Wait())
	if stored, err := a.Append(storetest.Messages("c", "1")).Outcome(0); stored != count || err != nil {
		t.Fatalf("stored in %d durables (%v)", stored, err)
	}
	b := join(t, servers, "c")
	if stats := b.Store.Stats(); stats.Durables != count || stats.Backlog != count {
		t.Fatalf("a new node sees %+v", stats)
	}
	b.Attach("1099", "", 0).Want("1")
}

func TestClustersShareNATSAndNothingElse(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a, b := join(t, servers, "a"), join(t, servers, "a-b")
	a.Put(durable.Settings{Name: "d"})
	_, err := b.Store.Get(b.Ctx, "d")
	b.Refused(err, durable.ErrNotFound)
	if _, err := jetstore.Open(a.Ctx, a.conn, "a.>", durable.Options{}); err == nil || !strings.Contains(err.Error(), `"a.>"`) {
		t.Fatalf("a bad cluster name gave %v", err)
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	a := join(t, natstest.Start(t, 1), "c")
	config := a.stream("c").CachedInfo().Config
	config.Metadata["pubsub_format"] = "2"
	js, err := jetstream.New(a.conn)
	a.Must(err)
	_, err = js.UpdateStream(a.Ctx, config)
	a.Must(err)
	if _, err := jetstore.Open(a.Ctx, a.conn, "c", durable.Options{}); err == nil || !strings.Contains(err.Error(), `format version "2"`) {
		t.Fatalf("got %v", err)
	}
}

func nothingIsAcknowledgedWithoutAQuorum(t *testing.T, servers *natstest.Servers) {
	a := join(t, servers, "c")
	a.Put(durable.Settings{Name: "d"})
	r := a.Attach("d", "", 0)
	servers.Stop(0)
	servers.Stop(1)
	a.Refused(a.tryPublish("d", "unknown"), durable.ErrUnavailable)
	r.WantEnd(durable.ErrUnavailable)

	servers.Restart(0)
	a.eventually("a publish is stored", func() bool { return a.tryPublish("d", "stored") == nil })
	a.recover()
	a.eventually("the ended consumer is forgotten", func() bool { return a.Status("d").Consumers == 0 })
}
