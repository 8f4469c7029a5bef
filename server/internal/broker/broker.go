// Package broker is the one gate between the protocols and the hub and store.
// Every rule lives here: what is valid, who may do it, the limits, and the errors.
// An adapter translates, and decides nothing.
//
// All work is done through a [Caller], which only [Broker.Authenticate] makes.
// Work that outlasts a call is a session: a [Pipeline], a [Subscriber] or a
// [Consumer]. The broker ends sessions when it stops, or when they lose a right.
package broker

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/cluster"
	"github.com/pubsub/pubsub/server/durable"
)

// Config is a broker's settings.
type Config struct {
	Hub             hub.Options
	MaxPayloadBytes int
	MaxHeaders      int
	MaxHeaderBytes  int
	Logger          *slog.Logger
	// Store keeps durables. Without one they are refused.
	Store durable.Store
	// Users says who may do what. Without it, anyone may do anything.
	Users *auth.Users
	// Network, if set, makes the broker a node of a cluster.
	Network cluster.Network
}

// A Broker serves publishers, subscribers and consumers of any protocol.
type Broker struct {
	config Config
	hub    *hub.Hub
	users  atomic.Pointer[auth.Users]

	running context.Context
	stop    context.CancelCauseFunc
	overdue context.Context // ends when a shutdown can wait no longer for the store or the cluster
	giveUp  context.CancelFunc
	tasks   sync.WaitGroup

	node         *cluster.Node // or nil
	leave        context.CancelFunc
	availability availability

	sessions        sessions
	counters        counters
	channelLists    snapshots[string]
	subscriberLists snapshots[SubscriberInfo]
}

// New returns a running broker, which must be shut down and then closed.
func New(config Config) *Broker {
	b := &Broker{config: config, leave: func() {}}
	b.users.Store(config.Users)
	b.counters.refused, b.counters.cuts = map[Reason]int64{}, map[Reason]int64{}
	b.running, b.stop = context.WithCancelCause(context.Background())
	b.overdue, b.giveUp = context.WithCancel(context.Background())
	if config.Network != nil {
		b.join()
	} else {
		b.hub = hub.New(config.Hub)
		b.availability.set(true)
	}
	return b
}

// Config returns the settings that the broker started with.
func (b *Broker) Config() Config { return b.config }

// Shutdown refuses further work and ends every session. Subscribers may still
// read what was waiting for them. The last fifth of the time before ctx's deadline
// is kept for telling clients why, so nothing else is waited for then.
func (b *Broker) Shutdown(ctx context.Context) {
	if deadline, ok := ctx.Deadline(); ok {
		time.AfterFunc(time.Until(deadline)/5*4, b.giveUp)
	}
	b.handOver(ctx)
	b.stop(ErrShuttingDown)
	b.endAll(ErrShuttingDown)
}

// Close leaves the cluster, and waits for the broker's goroutines. Call it when the
// adapters have finished.
func (b *Broker) Close() {
	b.leave()
	b.tasks.Wait()
}

// Context is cancelled by Shutdown.
func (b *Broker) Context() context.Context { return b.running }

// SetUsers replaces the users of a broker that started with some, and ends the
// sessions that the new ones would not allow.
func (b *Broker) SetUsers(users *auth.Users) {
	users.Inherit(b.users.Load())
	b.users.Store(users)
	for _, s := range b.sessions.all() {
		if err := s.recheck(); err != nil {
			s.end(err)
		}
	}
}
