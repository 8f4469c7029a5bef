// Package natsnet runs a cluster on NATS.
//
// A member has a connection of its own, which is never reconnected, and receives
// packets on the subject pubsub.CLUSTER.node.ID. Its lease is a key in the JetStream
// buckets pubsub-CLUSTER-nodes-a and -b. No name of a client's goes into any of these.
package natsnet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natsutil"
	"github.com/pubsub/pubsub/server/cluster"
)

const (
	joinTimeout = 3 * time.Second
	// requestTimeout bounds each later request, and each write to a server that has
	// stopped reading.
	requestTimeout = time.Second
	// leaveTimeout is how long a member that is leaving waits for NATS.
	leaveTimeout = 200 * time.Millisecond
	// writeBufferBytes lets a large frame's packets share a system call.
	writeBufferBytes = 256 << 10
)

// A Network is one node's access to a named cluster.
type Network struct {
	url, name string
	options   []nats.Option
	past      [buckets]past
	// notBefore is when the leases that a bucket has forgotten will have run out.
	notBefore time.Time
}

// A past is what a node remembers of one bucket between memberships.
type past struct {
	// stale is the keys of this node's earlier memberships that it could not remove.
	// Others would wait for them to run out.
	stale []string
	// revision is that of this node's last renewal in its last membership.
	revision uint64
}

// New returns the network of the named cluster. The url may list several servers,
// with commas. The name must suit a subject's token and a bucket's name.
func New(url, name string, options ...nats.Option) *Network {
	return &Network{url: url, name: name, options: options}
}

// Join implements [cluster.Network], for one member at a time.
func (n *Network) Join(ctx context.Context, id string) (cluster.Member, error) {
	m := &member{network: n, id: id, failed: make(chan error, 1), closed: make(chan struct{})}
	severable, sever := natsutil.Severable()
	m.sever = sever
	defer context.AfterFunc(ctx, sever)()
	var err error
	m.conn, err = nats.Connect(n.url, append(slices.Concat([]nats.Option{severable}, n.options),
		nats.NoReconnect(),
		nats.WriteBufferSize(writeBufferBytes),
		nats.FlusherTimeout(requestTimeout),
		nats.ClosedHandler(func(conn *nats.Conn) { m.fail(errors.Join(nats.ErrConnectionClosed, conn.LastError())) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				m.fail(err)
			}
		}),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if err := m.takeLease(ctx); err != nil {
		m.conn.Close()
		return nil, fmt.Errorf("taking a lease in JetStream: %w", err)
	}
	return m, nil
}

func (m *member) takeLease(ctx context.Context) (err error) {
	if m.js, err = jetstream.New(m.conn); err != nil {
		return err
	}
	// Others wait for a member that is in any bucket, so first see that all of them work.
	err = inEachBucket(func(i int) (err error) {
		l := &m.leases[i]
		l.id = m.id
		if l.bucket, err = openBucket(ctx, m.js, "pubsub-"+m.network.name+bucketSuffixes[i]); err != nil {
			return err
		}
		return m.network.past[i].removeStale(ctx, l.bucket)
	})
	if err != nil {
		return err
	}
	err = inEachBucket(func(i int) error {
		m.network.past[i].stale = append(m.network.past[i].stale, m.id)
		return m.leases[i].renew(ctx)
	})
	if m.findsLeasesForgotten(ctx) {
		// A node that has not noticed still trusts its lease.
		m.network.notBefore = time.Now().Add(leaseTerm)
	}
	return err
}

// findsLeasesForgotten reports whether a bucket has begun again, as when NATS restarts.
// A new node can tell only by being the first in it; those that follow wait for that one.
func (m *member) findsLeasesForgotten(ctx context.Context) bool {
	var first bool
	for i := range m.leases {
		revision := m.leases[i].revision.Load()
		if revision != 0 && revision <= m.network.past[i].revision {
			return true
		}
		first = first || revision == 1
	}
	return first && !m.foundCluster(ctx)
}

func (p *past) removeStale(ctx context.Context, bucket jetstream.KeyValue) error {
	for ; len(p.stale) > 0; p.stale = p.stale[1:] {
		if err := bucket.Purge(ctx, p.stale[0]); err != nil {
			return err
		}
	}
	return nil
}

func (n *Network) subject(id string) string { return "pubsub." + n.name + ".node." + id }

// A member implements [cluster.Member].
type member struct {
	network *Network
	id      string
	conn    *nats.Conn
	sever   func()
	failed  chan error
	closed  chan struct{} // after conn is
	tasks   sync.WaitGroup
	js      jetstream.JetStream

	leases [buckets]lease
	blind  atomic.Bool // some bucket does not show this member's renewals
	first  atomic.Bool // it has the lowest id

	receiving sync.Mutex
	left      bool
}

func (m *member) fail(err error) {
	select {
	case m.failed <- err:
	default:
	}
}

func (m *member) Run(ctx context.Context, events cluster.Events) error {
	// A server that has stopped reading must not hold up the departure.
	context.AfterFunc(ctx, func() { time.AfterFunc(leaveTimeout, m.sever) })
	inbox, err := m.conn.Subscribe(m.network.subject(m.id), func(message *nats.Msg) {
		m.receiving.Lock()
		defer m.receiving.Unlock()
		if !m.left {
			events.Receive(message.Data)
		}
	})
	if err != nil {
		return err
	}
	// The senders' windows are the limit.
	if err := inbox.SetPendingLimits(-1, -1); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := make(chan update, 64)
	for i := range buckets {
		m.tasks.Go(func() { m.leases[i].keep(ctx) })
		m.tasks.Go(func() { m.watch(ctx, i, updates) })
	}
	m.tasks.Go(func() { every(ctx, separateEvery, m.separateLeaders) })
	return m.follow(ctx, events, updates)
}

func (m *member) Send(to string, packet []byte) error {
	return m.conn.Publish(m.network.subject(to), packet)
}

func (m *member) MaxPacket() int { return int(m.conn.MaxPayload()) }

func (m *member) Leave() {
	m.receiving.Lock()
	m.left = true
	m.receiving.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	// What is not removed now is on the next join.
	_ = inEachBucket(func(i int) error {
		m.network.past[i].revision = m.leases[i].revision.Load()
		return m.network.past[i].removeStale(ctx, m.leases[i].bucket)
	})
	m.conn.Close()
	close(m.closed)
	m.tasks.Wait()
}
