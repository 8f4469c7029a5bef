package cluster_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/internal/natstest"
)

const leaseBucket, otherBucket = "pubsub-test-nodes-a", "pubsub-test-nodes-b"

func unavailable(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && refusal.Reason == client.ReasonUnavailable
}

// recovers waits until a message gets from each node to the next.
func recovers(t *testing.T, nodes ...*node) {
	t.Helper()
	for i, from := range nodes {
		eventually(t, "the nodes work together again", func() bool {
			s := nodes[(i+1)%len(nodes)].open()
			defer s.cancel()
			s.request("again", "")
			if _, err := s.next(); err != nil {
				return false
			}
			if _, err := from.client.Publish(from.ctx, "again", []byte("hello")); err != nil {
				return false
			}
			got := s.leave()
			if _, ended := s.Trailer()["pubsub-reason"]; len(got) != 1 && !ended {
				t.Fatalf("an open stream got %q", got)
			}
			return len(got) == 1
		})
	}
}

func TestANodeThatStopsCleanlyLeavesNoLeaseToWaitFor(t *testing.T) {
	a, b, c, servers := startCluster(t)
	leaving, staying := b.subscribe("news", ""), c.subscribe("news", "")
	leases := must(must(jetstream.New(servers.Connect())).Stream(t.Context(), "KV_"+leaseBucket))
	if err := b.Shutdown(b.ctx); err != nil {
		t.Fatal(err)
	}
	leaving.endsWith(client.ReasonShuttingDown)
	a.publish("news", "hello", 1)
	staying.receives("hello")

	a.subscribe("weather", "")
	eventually(t, "the lease is deleted", func() bool {
		last := must(leases.GetLastMsgForSubject(a.ctx, "$KV."+leaseBucket+"."+*b.tap.id.Load()))
		if last.Header.Get("KV-Operation") == "DEL" {
			t.Fatal("the node was evicted")
		}
		return last.Header.Get("KV-Operation") == "PURGE"
	})
}

func TestNodesOutliveAnyOneNATSServer(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	var nodes []*node
	for _, url := range servers.URLs() {
		nodes = append(nodes, startNode(t, url+","+servers.URL(), "test"))
	}
	leader := slices.IndexFunc([]int{0, 1, 2}, func(i int) bool { return servers.Server(i).JetStreamIsStreamLeader("$G", "KV_"+leaseBucket) })
	lost := max(leader, 0)
	s := nodes[lost].subscribe("news", "")
	servers.Stop(lost)
	s.endsWith(client.ReasonUnavailable)
	recovers(t, nodes...)
}

func TestNodesRefuseWorkWithoutNATSAndRejoinWhenItRestarts(t *testing.T) {
	t.Parallel()
	a, b, c, servers := startCluster(t)
	s := b.subscribe("news", "")
	for i := range 3 {
		servers.Stop(i)
	}
	s.endsWith(client.ReasonUnavailable)
	eventually(t, "the node is not serving", func() bool { return a.client.Health(a.ctx) != nil })
	if _, err := a.client.Publish(a.ctx, "news", nil); !unavailable(err) {
		t.Errorf("a publish with no NATS: %v", err)
	}
	for i := range 3 {
		servers.Restart(i)
	}
	recovers(t, a, b, c)
}

func TestNodesThatKeepTheirLeasesButCannotMeetGiveUpAndRejoin(t *testing.T) {
	t.Parallel()
	a, b, _, _ := startCluster(t)
	b.subscribe("news", "")
	split := *b.tap.id.Load()
	origin := *a.tap.id.Load()
	a.tap.set(func(to string, _ []byte) bool { return to != split || *a.tap.id.Load() != origin })
	// Whichever gives up first, the subscriber is not counted.
	if receivers, err := a.client.Publish(a.ctx, "news", nil); receivers != 0 || err != nil && !unavailable(err) {
		t.Errorf("%d receivers (%v)", receivers, err)
	}
	recovers(t, a, b)
}

func TestALeaseThatVanishesUnannouncedIsNotWaitedForForEver(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a := startNode(t, servers.URL(), "test")
	met := make(chan struct{})
	meet := sync.OnceFunc(func() { close(met) })
	a.tap.set(func(string, []byte) bool { meet(); return true })
	js := must(jetstream.New(servers.Connect()))
	must(must(js.KeyValue(a.ctx, leaseBucket)).Put(a.ctx, "dead", nil))
	<-met
	// As the bucket's expiry does, this leaves no marker.
	if err := must(js.Stream(a.ctx, "KV_"+leaseBucket)).Purge(a.ctx, jetstream.WithPurgeSubject("$KV."+leaseBucket+".dead")); err != nil {
		t.Fatal(err)
	}
	a.subscribe("news", "")
}
