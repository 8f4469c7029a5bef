package jetstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

// A node is one store with a connection of its own, which a test can hold up.
type node struct {
	*storetest.Harness
	conn *nats.Conn
	link *link
}

// A link dials a node's connections.
type link struct {
	frozen sync.RWMutex // while it is locked, nothing passes
	deaf   atomic.Bool  // the next bytes with an answer to a write are lost, with the connection
	// blind has questions about the account's storage go to a subject that nobody answers.
	blind   atomic.Bool
	fetches atomic.Int64 // requests for a stored message
}

type linkConn struct {
	net.Conn
	link *link
}

func (l *link) Dial(network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(context.Background(), network, address)
	return linkConn{conn, l}, err
}

func (l *link) pass() {
	l.frozen.RLock()
	defer l.frozen.RUnlock()
}

func (c linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.link.pass(); bytes.Contains(p[:n], []byte(`"seq":`)) && c.link.deaf.Swap(false) {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	return n, err
}

func (c linkConn) Write(p []byte) (int, error) {
	c.link.pass()
	c.link.fetches.Add(int64(bytes.Count(p, []byte("$JS.API.DIRECT.GET."))))
	if c.link.blind.Load() {
		p = bytes.ReplaceAll(p, []byte("$JS.API.INFO"), []byte("$JS.NOBODY.X"))
	}
	return c.Conn.Write(p)
}

func join(tb testing.TB, servers *natstest.Servers, cluster string) *node {
	n := &node{link: new(link)}
	n.conn = servers.Connect(nats.SetCustomDialer(n.link))
	n.Harness = storetest.NewHarness(tb, opener(tb, n.conn, cluster), durable.Options{MaxQueueBytes: 1 << 40})
	return n
}

func (n *node) refresh() {
	n.Helper()
	n.Must(n.Store.(*jetstore.Store).Refresh(n.Ctx))
}

// freeze stops the node's traffic until the returned function is called.
func (n *node) freeze() (thaw func()) {
	n.link.frozen.Lock()
	thaw = sync.OnceFunc(n.link.frozen.Unlock)
	n.Cleanup(thaw)
	return thaw
}

// eventually waits for something that has no event.
func (n *node) eventually(what string, holds func() bool) {
	n.Helper()
	for poll := time.Tick(20 * time.Millisecond); !holds(); {
		select {
		case <-poll:
		case <-n.Ctx.Done():
			n.Fatal("gave up waiting until ", what)
		}
	}
}

func (n *node) stream(cluster string) jetstream.Stream {
	n.Helper()
	js, err := jetstream.New(n.conn)
	n.Must(err)
	stream, err := js.Stream(n.Ctx, "pubsub-durables-"+cluster)
	n.Must(err)
	return stream
}

func numbers(from, to int) (payloads []string) {
	for i := from; i < to; i++ {
		payloads = append(payloads, strconv.Itoa(i))
	}
	return payloads
}

func TestNodes(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	together(t, map[string]func(a, b, c *node){
		"CreateOnOnePublishOnASecondConsumeOnAThird": createPublishConsume,
		"TakeOverFromAFrozenNode":                    takeOverFromAFrozenNode,
		"WhatADeadNodeHeldComesBack":                 whatADeadNodeHeldComesBack,
		"ConsumersOnDifferentNodesSplitTheQueue":     splitTheQueue,
		"ADeleteReachesEveryNode":                    aDeleteReachesEveryNode,
		"RacingCreatorsGetOneDurable":                racingCreators,
		"ALostAnswerMakesNoDuplicate":                aLostAnswerMakesNoDuplicate,
		"TheLargestSettingsAndLettersFit":            theLargestFit,
	}, func(t *testing.T, test func(a, b, c *node)) {
		cluster := rand.Text()
		test(join(t, servers, cluster), join(t, servers, cluster), join(t, servers, cluster))
	})
}

// together runs subtests all at once. They mostly wait for timeouts, and as
// parallel tests they would take turns at that, one to a core.
func together[T any](t *testing.T, tests map[string]T, run func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, test) }) })
	}
	running.Wait()
}

func createPublishConsume(a, b, c *node) {
	for _, name := range []string{"a.>.b", "a..b *", strings.Repeat("é", 512)} {
		a.Put(durable.Settings{Name: name})
		b.refresh()
		b.Publish(name, "1", "2", "3")
		r := c.Attach(name, name, 0)
		r.Want("1", "2", "3")
		r.Ack(r.Sequences("1"))
		c.Must(r.Detach(durable.Broken))
		b.Publish(name, "4")
		a.Attach(name, name, 0).Want("2#2", "3#2", "4")
	}
}

func takeOverFromAFrozenNode(a, b, c *node) {
	a.Put(durable.Settings{Name: "d"})
	a.Publish("d", "1", "2", "3")
	frozen := b.Attach("d", "worker", 2)
	frozen.Want("1", "2")
	thaw := b.freeze()
	frozen.Nack(frozen.Sequences("1"), time.Hour)

	r := c.Attach("d", "worker", 0)
	r.Want("1#2", "2#2", "3")
	thaw()
	frozen.WantEnd(durable.ErrReplaced, `"worker"`)
	b.Must(frozen.Detach(durable.Broken))
	r.WantNothing()
	c.Must(r.Detach(durable.Broken))
	a.Attach("d", "", 0).Want("1#3", "2#3", "3#2")
}

func whatADeadNodeHeldComesBack(a, b, c *node) {
	a.Put(durable.Settings{Name: "d", MaxFailures: 1})
	a.Publish("d", "1", "2")
	dead, living := b.Attach("d", "", 1), a.Attach("d", "", 1)
	dead.Want("1")
	living.Want("2")
	thaw := b.freeze()
	c.Attach("d", "", 0).Want("1#2")
	thaw()
	dead.WantEnd(durable.ErrUnavailable)
	a.Must(living.Err())
	b.Attach("d", "", 0).WantNothing()
}

func splitTheQueue(a, b, c *node) {
	const total = 3000
	a.Put(durable.Settings{Name: "d"})
	var seen sync.Map
	var left atomic.Int64
	left.Store(total)
	ctx, finish := context.WithCancel(a.Ctx)
	defer finish()
	var readers []*storetest.Reader
	for _, n := range []*node{a, b, c} {
		r := n.Attach("d", "", 20)
		n.Publish("d", "joined")
		r.Handle("joined")
		readers = append(readers, r)
	}
	var group errgroup.Group
	for _, r := range readers {
		group.Go(func() error {
			for got := 0; ; {
				next, err := r.Next(ctx)
				if err != nil && (left.Load() > 0 || got == 0) {
					return fmt.Errorf("a consumer ended with %d of %d messages: %w", got, total, err)
				} else if err != nil {
					return r.Detach(durable.Detached)
				}
				for _, d := range next.Items {
					if _, twice := seen.LoadOrStore(string(d.Message.Payload), true); twice {
						return fmt.Errorf("got %s twice", d.Message.Payload)
					}
					r.Ack([]uint64{d.Sequence})
				}
				if got += len(next.Items); left.Add(-int64(len(next.Items))) == 0 {
					finish()
				}
			}
		})
	}
	b.Publish("d", numbers(0, total)...)
	a.Must(group.Wait())
	a.WantBacklog("d", 0)
}

func aDeleteReachesEveryNode(a, b, c *node) {
	a.Put(durable.Settings{Name: "d"})
	a.Publish("d", "old")
	r := b.Attach("d", "", 0)
	c.Must(c.Store.Delete(c.Ctx, "d"))
	r.WantEnd(durable.ErrNotFound)
	if a.refresh(); a.Store.Append(storetest.Messages("d", "lost"), nil) != nil {
		a.Fatal("the deleted durable still matches")
	}
	b.Put(durable.Settings{Name: "d"})
	b.Publish("d", "new")
	a.Attach("d", "", 0).Want("new")
}

func racingCreators(a, b, c *node) {
	for _, name := range numbers(0, 5) {
		var group errgroup.Group
		for _, n := range []*node{a, b, c} {
			group.Go(func() error {
				_, _, err := n.Store.Attach(n.Ctx, durable.Attachment{Settings: durable.Settings{Name: name, Channels: []string{name}}})
				return err
			})
		}
		a.Must(group.Wait())
		if consumers := a.Status(name).Consumers; consumers != 3 {
			a.Fatalf("%d consumers, want 3", consumers)
		}
	}
}

func aLostAnswerMakesNoDuplicate(a, b, _ *node) {
	a.Put(durable.Settings{Name: "one", Channels: []string{"single", "batch"}})
	a.Put(durable.Settings{Name: "two", Channels: []string{"batch"}})
	for _, channel := range []string{"single", "batch"} {
		a.link.deaf.Store(true)
		a.Publish(channel, channel)
	}
	a.Publish("batch", "last")
	b.Attach("one", "", 0).Want("single", "batch", "last")
	b.Attach("two", "", 0).Want("batch", "last")
}

func theLargestFit(a, b, c *node) {
	settings := durable.Settings{Name: "d", Channels: []string{"d"}, MaxFailures: 1}
	for _, number := range numbers(0, 250) {
		settings.Channels = append(settings.Channels, number+strings.Repeat("\x01", 1000))
	}
	a.Put(settings)
	b.refresh()
	payload := strings.Repeat("x", 1<<20)
	b.Append([]hub.Message{{Channel: settings.Channels[250], Payload: []byte(payload)}})
	r := c.Attach("d", "", 0)
	r.Want(payload)
	r.Nack(r.Sequences(payload), 0)
	a.Attach("d.dead", "", 0).Want(payload)
	a.WantBacklog("d", 0)
}
