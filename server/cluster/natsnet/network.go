// Package natsnet runs a cluster on NATS.
//
// A member has a connection of its own, which is never reconnected, and receives
// packets on the subject pubsub.CLUSTER.node.ID. Its lease is a key in the JetStream
// bucket pubsub-CLUSTER-nodes. No name of a client's goes into either.
package natsnet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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
	if m.bucket, err = n.openBucket(ctx, m.conn); err == nil {
		n.removeStale(ctx, m.bucket)
		n.stale = append(n.stale, id)
		err = m.renew(ctx)
	}
	if err != nil {
		m.conn.Close()
		return nil, fmt.Errorf("taking a lease in JetStream: %w", err)
	}
	if m.revision <= n.revision {
		// NATS has restarted. A node that has not noticed still trusts its lease.
		m.notBefore = time.Now().Add(leaseTerm)
	}
	return m, nil
}

func (n *Network) openBucket(ctx context.Context, conn *nats.Conn) (jetstream.KeyValue, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	config := jetstream.KeyValueConfig{
		Bucket:      "pubsub-" + n.name + "-nodes",
		Description: "The leases of pubsub's nodes",
		// A slow or full disk must not take the nodes down with it.
		Storage: jetstream.MemoryStorage,
		// A renewal outlives the next ones, so that a new watcher cannot miss a member.
		History: 16,
		// This only clears away what is long dead.
		TTL:      time.Minute,
		MaxBytes: 8 << 20,
	}
	bucket, err := js.KeyValue(ctx, config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		err = natsutil.WithReplicas(func(replicas int) (err error) {
			config.Replicas = replicas
			bucket, err = js.CreateKeyValue(ctx, config)
			return err
		})
	}
	return bucket, err
}

func (n *Network) removeStale(ctx context.Context, bucket jetstream.KeyValue) {
	n.stale = slices.DeleteFunc(n.stale, func(id string) bool { return bucket.Delete(ctx, id) == nil })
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
	lease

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
	return m.keep(ctx, events)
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
	m.network.removeStale(ctx, m.bucket)
	m.network.revision = m.revision
	m.conn.Close()
	close(m.closed)
	m.tasks.Wait()
}
