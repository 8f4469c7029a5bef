package jetstore_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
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

func TestSpaceComesBack(t *testing.T) {
	t.Parallel()
	a := join(t, natstest.Start(t, 1), "c")
	wantChunks := func(want int) {
		stream := a.stream("c")
		a.eventually("the chunks are removed", func() bool {
			info, err := stream.Info(a.Ctx, jetstream.WithSubjectFilter("*.*.*.chunk.*"))
			a.Must(err)
			got := 0
			for _, count := range info.State.Subjects {
				got += int(count)
			}
			return got == want
		})
	}
	a.Put(durable.Settings{Name: "d"})
	large := strings.Repeat("x", 1<<20) // in three parts
	for _, payload := range []string{"1", large, "2", large + "3", "4"} {
		a.Publish("d", payload)
	}
	r := a.Attach("d", "", 0)
	r.Want("1", large, "2", large+"3", "4")
	r.Ack(r.Sequences("1", "2", large+"3", "4"))
	wantChunks(3)
	a.Reopen()
	a.Attach("d", "", 0).Want(large + "#2")
	a.Must(a.Store.Delete(a.Ctx, "d"))
	wantChunks(0)
}

func TestANearlyFullAccountRefusesPublishesAndCanBeDrained(t *testing.T) {
	t.Parallel()
	for _, count := range []int{1, 3} {
		t.Run(strconv.Itoa(count), func(t *testing.T) {
			t.Parallel()
			const room = 8 << 20
			servers := natstest.Start(t, count)
			a, b := join(t, servers, "c"), join(t, servers, "c")
			for i := range count {
				a.Must(servers.Server(i).GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{
					"": {MaxStore: int64(room * count), MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1},
				}))
			}
			a.Put(durable.Settings{Name: "d"})
			var stored []string
			for _, number := range numbers(0, 23) {
				stored = append(stored, number+strings.Repeat("x", room/25))
			}
			a.Publish("d", stored...)
			a.eventually("a publish is refused", func() bool {
				payload := strconv.Itoa(len(stored))
				err := a.tryPublish("d", payload)
				if err == nil {
					stored = append(stored, payload)
					return false
				}
				a.Refused(err, durable.ErrFull, `"d"`, "90%")
				return true
			})
			r := b.Attach("d", "", 0)
			r.Handle(stored...)
			b.Must(r.Detach(true))
			b.WantBacklog("d", 0)
			a.eventually("there is room", func() bool { return a.tryPublish("d", stored[0]) == nil })
		})
	}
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
