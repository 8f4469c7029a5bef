package cluster_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
)

func TestAConfirmationIsABarrierOnEveryNode(t *testing.T) {
	a, b, c, _ := startCluster(t)
	nodes := []*node{a, b, c}
	var running sync.WaitGroup
	for i := range 6 {
		running.Go(func() {
			t.Run(fmt.Sprint("subscriber ", i), func(t *testing.T) {
				s, channel := nodes[i%3].open(), fmt.Sprint("channel", i)
				s.t = t
				for round := range 50 {
					origin := *nodes[round%3]
					origin.t = t
					s.join(channel, "")
					origin.publish(channel, "during", 1)
					if got := s.leave(); len(got) != 1 || origin.count(channel) != 0 {
						t.Fatalf("got %q, and %d subscribers are left", got, origin.count(channel))
					}
					origin.publish(channel, "after", 0)
				}
			})
		})
	}
	running.Wait()
}

func TestANodeKnowsEverySubscriptionOnceItIsReady(t *testing.T) {
	a, _, _, servers := startCluster(t)
	s := a.subscribe("news", "")
	for _, url := range servers.URLs() {
		late := startNode(t, url, "test")
		late.publish("news", "hello", 1)
		s.receives("hello")
		late.subscribe("replies", "")
		if a.count("replies") == 0 {
			t.Fatal("a confirmed subscription on a new node is unknown")
		}
		if err := late.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// exchange has every node publish on two channels to every node, and checks that
// each publisher's messages all arrive, once and in order.
func exchange(t *testing.T, count, size int, nodes ...*node) {
	var streams []*stream
	for _, n := range nodes {
		streams = append(streams, n.subscribe("0", "").join("1", ""))
	}
	var running sync.WaitGroup
	for origin, n := range nodes {
		running.Go(func() {
			publisher := n.client.Publisher(n.ctx)
			for i := range count {
				_ = publisher.Send(client.Message{Channel: fmt.Sprint(i % 2), Payload: numbered(i*len(nodes)+origin, size)})
			}
			err := publisher.Close()
			if _, receivers := publisher.Totals(); err != nil || receivers != count*len(nodes) {
				t.Errorf("%d receivers (%v), want %d", receivers, err, count*len(nodes))
			}
		})
		running.Go(func() {
			next := make([]int, len(nodes))
			for range count * len(nodes) {
				event, err := streams[origin].next()
				if err != nil {
					t.Error(err)
					return
				}
				got := number(string(event.GetMessage().GetPayload()))
				if from := got % len(nodes); got/len(nodes) != next[from] {
					t.Errorf("got message %d of node %d, want %d", got/len(nodes), from, next[from])
					return
				}
				next[got%len(nodes)]++
			}
		})
	}
	running.Wait()
}

func TestEachPublishersOrderHoldsAcrossNodesAndChannels(t *testing.T) {
	a, b, c, _ := startCluster(t)
	exchange(t, 5000, 0, a, b, c)
}

func TestLostPacketsAreSentAgain(t *testing.T) {
	t.Parallel()
	a, b, c, _ := startCluster(t)
	var dropped atomic.Int64
	for seed, n := range []*node{a, b, c} {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		n.tap.set(func(string, []byte) bool {
			mu.Lock()
			defer mu.Unlock()
			return random.IntN(8) > 0 || dropped.Add(1) < 0
		})
	}
	exchange(t, 300, 1000, a, b, c)
	if dropped.Load() == 0 {
		t.Error("no packet was dropped")
	}
}

func TestANewSubscriberGetsNothingFromBeforeAGap(t *testing.T) {
	a, b, _, _ := startCluster(t)
	witness, earlier := a.subscribe("news", ""), b.subscribe("news", "")
	publisher := must(pubsubv1.NewPubSubClient(a.Conn()).PublishStream(a.ctx))
	send := func(payload string) {
		_ = publisher.Send(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{{Channel: "news", Text: payload}}})
		witness.receives(payload)
	}

	a.tap.set(func(string, []byte) bool { return false })
	send("held up")
	earlier.cancel()
	eventually(t, "the origin hears of the unsubscribe", func() bool { return a.count("news") == 1 })
	send("not wanted")
	later := b.open()
	later.request("news", "")
	eventually(t, "the origin hears of the subscribe", func() bool { return a.count("news") == 2 })
	send("wanted")
	a.tap.set(func(string, []byte) bool { return true })

	must(later.next())
	later.receives("wanted")
}

func TestANodeWithNoInterestGetsNoTraffic(t *testing.T) {
	a, b, c, _ := startCluster(t)
	b.subscribe("news", "")
	c.subscribe("weather", "")
	var toB, toC atomic.Int64
	a.tap.set(func(to string, _ []byte) bool {
		if to == *b.tap.id.Load() {
			toB.Add(1)
		} else {
			toC.Add(1)
		}
		return true
	})
	for range 100 {
		a.publish("news", "hello", 1)
	}
	// The subscriptions' own packets may still be being acknowledged.
	if toB.Load() < 100 || toC.Load() > 10 {
		t.Errorf("%d packets went to the node that wanted them, and %d to the other", toB.Load(), toC.Load())
	}
}

func TestNamesThatNATSWouldMisreadAreOnlyNames(t *testing.T) {
	a, b, _, _ := startCluster(t)
	for _, name := range []string{"a.>.b", ">", "*", "a..b", "a b\r\nPUB c 0", "$JS.API.INFO", strings.Repeat("é", 512)} {
		s, member := b.subscribe(name, ""), b.subscribe(name, name)
		a.publish("a.x.b", "other", 0)
		a.publish(name, "hello", 2)
		s.receives("hello")
		member.receives("hello")
	}
}

func TestTheLargestMessageCrossesAStockNATS(t *testing.T) {
	a, b, _, _ := startCluster(t)
	s := b.subscribe("large", "")
	sent := client.Message{Channel: "large", Payload: make([]byte, 1<<20), Headers: map[string]string{"k": strings.Repeat("v", 16<<10-1)}}
	for seed := range byte(6) { // more than a link's window
		must(rand.NewChaCha8([32]byte{seed}).Read(sent.Payload))
		must(a.client.PublishMessage(a.ctx, sent))
		got := must(s.next()).GetMessage()
		if !bytes.Equal(got.GetPayload(), sent.Payload) || got.GetHeaders()["k"] != sent.Headers["k"] {
			t.Fatal("the message changed on its way")
		}
	}
}

func TestASlowReaderPacesItsPublisherOnAnotherNodeAndNobodyElse(t *testing.T) {
	const buffer, size, count = 4 << 20, 64 << 10, 400
	a, b, _, _ := startCluster(t, func(c *server.Config) { c.BufferBytes, c.SlowGrace = buffer, patience })
	slow, other := b.subscribe("burst", ""), b.subscribe("other", "")

	var running sync.WaitGroup
	defer running.Wait()
	var received atomic.Int64
	hurry := make(chan struct{})
	defer close(hurry)
	running.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); received.Load() < count; received.Add(1) {
			select {
			case <-pace:
			case <-hurry:
			}
			if event, err := slow.next(); err != nil || number(string(event.GetMessage().GetPayload())) != int(received.Load()) {
				t.Errorf("message %d of the burst is missing (%v)", received.Load(), err)
				return
			}
		}
	})
	running.Go(func() {
		publisher := a.Client().Publisher(a.ctx)
		for i := range count {
			_ = publisher.Send(client.Message{Channel: "burst", Payload: numbered(i, size)})
		}
		if err := publisher.Close(); err != nil {
			t.Error(err)
		}
	})

	eventually(t, "the reader is behind", func() bool { return must(b.client.Subscribers(b.ctx))[0].BufferedBytes > buffer/3 })
	for range 20 {
		a.publish("other", "hello", 1)
		other.receives("hello")
	}
	if left := (count - received.Load()) * size; left < buffer {
		t.Errorf("the other publisher waited until only %d bytes of the burst were left", left)
	}
}

func TestTwoClustersShareOneNATS(t *testing.T) {
	a, b, _, servers := startCluster(t)
	x, y := startNode(t, servers.URL(), "other"), startNode(t, servers.URL(), "other")
	ours, theirs := b.subscribe("news", ""), y.subscribe("news", "")
	a.publish("news", "ours", 1)
	x.publish("news", "theirs", 1)
	a.publish("news", "ours again", 1)
	ours.receives("ours", "ours again")
	theirs.receives("theirs")
}
