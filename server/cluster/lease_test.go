package cluster_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/cluster/natsnet"
)

// jam has a bucket refuse every write, as one without a leader does, until the
// returned function is called.
func jam(t *testing.T, js jetstream.JetStream, bucket string) (free func()) {
	config := must(js.Stream(t.Context(), "KV_"+bucket)).CachedInfo().Config
	jammed := config
	jammed.MaxMsgSize = 1
	must(js.UpdateStream(t.Context(), jammed))
	return func() { must(js.UpdateStream(t.Context(), config)) }
}

// How many renewals take longer than an eviction, and than a link waits in silence.
const pastEviction, pastSilence = 9, 22

func (n *node) awaitRenewals(js jetstream.JetStream, bucket string, count int) {
	n.t.Helper()
	watcher := must(must(js.KeyValue(n.ctx, bucket)).Watch(n.ctx, *n.tap.id.Load(), jetstream.UpdatesOnly()))
	defer watcher.Stop() //nolint:errcheck // the test is done with it
	for range count {
		if entry := <-watcher.Updates(); entry == nil || entry.Operation() != jetstream.KeyValuePut {
			n.t.Fatal("the node lost its lease")
		}
	}
}

func TestStreamsOutliveEitherLeaseBucket(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a, b := startNode(t, servers.URL(), "test"), startNode(t, servers.URL(), "test")
	js := must(jetstream.New(servers.Connect()))
	s := b.subscribe("news", "")

	free := jam(t, js, otherBucket)
	b.awaitRenewals(js, leaseBucket, pastEviction)
	a.subscribe("weather", "")
	a.publish("news", "1", 1)
	free()

	// A node that dies meanwhile cannot be removed, and is waited for until it can.
	free = jam(t, js, leaseBucket)
	must(must(js.KeyValue(a.ctx, otherBucket)).Put(a.ctx, "dead", nil))
	b.awaitRenewals(js, otherBucket, pastSilence)
	a.publish("news", "2", 1)
	free()
	a.subscribe("sport", "")
	s.receives("1", "2")

	jam(t, js, leaseBucket)
	jam(t, js, otherBucket)
	s.endsWith(client.ReasonUnavailable)
}

func TestAMemberIsWaitedForWhileItRenewsInEitherBucket(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a := startNode(t, servers.URL(), "test")
	js := must(jetstream.New(servers.Connect()))
	met := make(chan struct{})
	meet := sync.OnceFunc(func() { close(met) })
	a.tap.set(func(string, []byte) bool { meet(); return true })
	stale, fresh := must(js.KeyValue(a.ctx, leaseBucket)), must(js.KeyValue(a.ctx, otherBucket))
	must(stale.Put(a.ctx, "partitioned", nil))
	revision := must(fresh.Put(a.ctx, "partitioned", nil))
	<-met

	// It renews whenever the node does.
	renewals := must(fresh.Watch(a.ctx, *a.tap.id.Load(), jetstream.UpdatesOnly()))
	for range pastEviction {
		<-renewals.Updates()
		revision = must(fresh.Update(a.ctx, "partitioned", nil, revision))
	}
	_ = renewals.Stop()
	must(stale.Get(a.ctx, "partitioned"))

	a.subscribe("news", "")
	for _, bucket := range []jetstream.KeyValue{stale, fresh} {
		if _, err := bucket.Get(a.ctx, "partitioned"); err == nil {
			t.Errorf("a subscription was confirmed without a member of %s", bucket.Bucket())
		}
	}
}

func TestANewNodeDoesNotWaitForOneThatWasEvictedLongAgo(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a := startNode(t, servers.URL(), "test")
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	// The other bucket's marker has expired.
	js := must(jetstream.New(servers.Connect()))
	if err := must(js.KeyValue(a.ctx, leaseBucket)).Delete(a.ctx, "dead"); err != nil {
		t.Fatal(err)
	}
	startNode(t, servers.URL(), "test")
	if _, err := must(js.Stream(a.ctx, "KV_"+otherBucket)).GetLastMsgForSubject(a.ctx, "$KV."+otherBucket+".dead"); err == nil {
		t.Error("it was evicted again")
	}
}

func TestTheLeaseBucketsAreLedByDifferentServers(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	a := startNode(t, servers.URL(), "test")
	conn := servers.Connect()
	leader := func(bucket string) int {
		return slices.IndexFunc([]int{0, 1, 2}, func(i int) bool { return servers.Server(i).JetStreamIsStreamLeader("$G", "KV_"+bucket) })
	}
	eventually(t, "one server leads both", func() bool {
		first, second := leader(leaseBucket), leader(otherBucket)
		if first >= 0 && second >= 0 && first != second {
			_, _ = conn.RequestMsgWithContext(a.ctx, &nats.Msg{
				Subject: "$JS.API.STREAM.LEADER.STEPDOWN.KV_" + leaseBucket,
				Data:    []byte(`{"placement":{"preferred":"` + servers.Server(second).Name() + `"}}`),
			})
		}
		return first >= 0 && first == second
	})
	eventually(t, "they are apart", func() bool {
		first, second := leader(leaseBucket), leader(otherBucket)
		return first >= 0 && second >= 0 && first != second
	})
}

// forgetLeases does to the buckets what a restart of NATS does, but unnoticed.
func forgetLeases(t *testing.T, servers *natstest.Servers) {
	js := must(jetstream.New(servers.Connect()))
	if err := errors.Join(js.DeleteKeyValue(t.Context(), leaseBucket), js.DeleteKeyValue(t.Context(), otherBucket)); err != nil {
		t.Fatal(err)
	}
}

func TestANewNodeAcknowledgesNothingWhileAForgottenOneHasStreamsOpen(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	forgotten := startNode(t, servers.URL(), "test")
	s := forgotten.subscribe("news", "")
	forgetLeases(t, servers)

	startNode(t, servers.URL(), "test").publish("news", "missed", 0)
	_, _ = forgotten.client.Publish(forgotten.ctx, "news", []byte("after the gap")) // it may have rejoined
	s.endsWith(client.ReasonUnavailable)
}

// A firstReport ends a member's run once it knows the others.
type firstReport context.CancelFunc

func (done firstReport) Members([]string) { done() }
func (firstReport) Receive([]byte)        {}

func TestARejoiningNodeWaitsOutForgottenLeasesThoughItsFirstAttemptIsCutShort(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	unaware := must(natsnet.New(servers.URL(), "test").Join(ctx, "unaware"))
	defer unaware.Leave()
	network := natsnet.New(servers.URL(), "test")
	must(network.Join(ctx, "before")).Leave()

	forgetLeases(t, servers)
	must(network.Join(ctx, "brief")).Leave()
	member := must(network.Join(ctx, "after"))
	defer member.Leave()
	if err := member.Run(ctx, firstReport(cancel)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if unaware.Leased() {
		t.Error("it would serve without a member that still holds its lease")
	}
}
