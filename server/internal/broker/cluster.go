package broker

import (
	"context"
	"sync"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/cluster"
)

// A sharedStore is one that the nodes of a cluster share.
type sharedStore interface {
	// Refresh catches this node up with the durables that others have changed.
	Refresh(context.Context) error
}

// availability is whether the broker is in its cluster. One that has none always is.
type availability struct {
	mu        sync.Mutex
	available bool
	watchers  []func(available bool)
}

func (a *availability) set(available bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.available = available
	for _, watcher := range a.watchers {
		watcher(available)
	}
}

// Watch tells watcher, now and on each change, whether the broker can serve.
func (b *Broker) Watch(watcher func(available bool)) {
	a := &b.availability
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watchers = append(a.watchers, watcher)
	watcher(a.available)
}

// join makes the broker's hub, as a node of a cluster.
func (b *Broker) join() {
	b.node, b.hub = cluster.New(cluster.Config{
		Network: b.config.Network,
		Logger:  b.config.Logger,
		Refresh: func(ctx context.Context) error {
			if store, ok := b.config.Store.(sharedStore); ok {
				return store.Refresh(ctx)
			}
			return nil
		},
		Joined: func() { b.availability.set(true) },
		Lost: func(cause error) {
			b.availability.set(false)
			b.endAll(AsError(cause))
		},
	}, b.config.Hub)
	var ctx context.Context
	ctx, b.leave = context.WithCancel(context.Background())
	b.tasks.Go(func() { b.node.Run(ctx) })
}

// term returns nil if the broker has no cluster, and an error if it is out of it.
func (b *Broker) term() (*cluster.Term, *Error) {
	if b.node == nil {
		return nil, nil
	}
	term, err := b.node.Term()
	if err != nil {
		return nil, AsError(err)
	}
	return term, nil
}

// shareDurables returns once every node routes by the durables as they now are.
func (b *Broker) shareDurables(ctx context.Context) error {
	term, err := b.term()
	switch {
	case err != nil:
		return err
	case term == nil:
		return nil
	}
	return term.Refresh(ctx)
}

// withdraw prepares subscriptions for their end, so that no message is on its way to
// a group's member here when it goes.
func (s *Subscriber) withdraw(kind hub.Kind, topics ...hub.Topic) {
	marked := false
	for _, topic := range topics {
		if topic.Kind == kind && s.live.MarkLeaving(kind, topic.Name) {
			marked = true
		}
	}
	if marked {
		s.term.AwaitFlights()
	}
}

// handOver moves the work of this node's group members to other nodes' for good.
func (b *Broker) handOver(ctx context.Context) {
	term, _ := b.term()
	if term == nil {
		return
	}
	withdrawn := make(chan struct{})
	b.tasks.Go(func() {
		defer close(withdrawn)
		term.HandOver()
	})
	select {
	case <-withdrawn:
	case <-b.overdue.Done():
	case <-ctx.Done():
	}
}
