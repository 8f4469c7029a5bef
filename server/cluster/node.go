package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/hub"
)

// ErrUnavailable reports that this node is not in its cluster, or that another was
// lost with a message that only it was given.
var ErrUnavailable = errors.New("cluster unavailable")

const (
	idLength = 16
	// rejoinDelay separates attempts to join.
	rejoinDelay = 250 * time.Millisecond
	// farewellTimeout is how long a node that leaves waits for its last replies to arrive.
	farewellTimeout = 250 * time.Millisecond
)

// Config is a node's settings, all of which must be set.
type Config struct {
	Network Network
	Logger  *slog.Logger
	// Refresh catches this node up with state that nodes share outside the cluster.
	// It is called on joining, and for any node's [Term.Refresh].
	Refresh func(context.Context) error
	// Joined and Lost mark the start and the end of each term.
	Joined func()
	Lost   func(cause error)
}

// A Node is one hub's part in a cluster.
type Node struct {
	config  Config
	hub     *hub.Hub
	routes  routes
	flights flights
	term    atomic.Pointer[Term]
	lanes   atomic.Uint64
}

// New returns a node, and the hub that it makes from options.
func New(config Config, options hub.Options) (*Node, *hub.Hub) {
	n := &Node{config: config}
	options.Observe = n.routes.announce
	n.hub = hub.New(options)
	return n, n.hub
}

// Run keeps the node in its cluster, joining again whenever it must, until ctx
// ends. Then it leaves.
func (n *Node) Run(ctx context.Context) {
	var lastFailure string
	for {
		joined, err := n.serveTerm(ctx)
		if ctx.Err() != nil {
			return
		}
		if joined || err.Error() != lastFailure {
			n.config.Logger.Warn("not in the cluster; joining again", "error", err)
		}
		lastFailure = err.Error()
		select {
		case <-ctx.Done():
		case <-time.After(rejoinDelay):
		}
	}
}

func (n *Node) serveTerm(ctx context.Context) (joined bool, err error) {
	id := rand.Text()[:idLength]
	member, err := n.config.Network.Join(ctx, id)
	if err != nil {
		return false, err
	}
	t := newTerm(context.WithoutCancel(ctx), n, id, member)
	defer t.close()
	interrupt := context.AfterFunc(ctx, func() { t.end(context.Canceled) })
	err = t.settle()
	if interrupt(); err != nil {
		return false, err
	}
	n.term.Store(t)
	n.config.Logger.Info("joined the cluster", "node", id, "nodes", n.Size())
	n.config.Joined()

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for t.Check() == nil {
		select {
		case <-ticker.C:
			n.routes.setLagging(n.hub.Lagging())
		case <-t.ctx.Done():
		case <-ctx.Done():
			t.leave()
		}
	}
	n.term.Store(nil)
	n.config.Lost(t.Check())
	return true, context.Cause(t.ctx)
}

var errNotJoined = fmt.Errorf("%w: this node is joining it; try another", ErrUnavailable)

// Term returns the current term, or an error while there is none.
func (n *Node) Term() (*Term, error) {
	t := n.term.Load()
	if t == nil {
		return nil, errNotJoined
	}
	return t, t.Check()
}

// Size counts the nodes of the cluster, or is 0 while this one is out of it.
func (n *Node) Size() int {
	if n.term.Load() == nil {
		return 0
	}
	return 1 + len(n.routes.allPeers())
}

// A Lane keeps one publisher's batches in order.
type Lane uint64

// NewLane returns a lane, which needs no closing.
func (n *Node) NewLane() Lane { return Lane(n.lanes.Add(1)) }
