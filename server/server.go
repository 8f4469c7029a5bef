// Package server is the pubsub server, as `pubsub serve` runs it and as another
// program can embed it.
package server

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/console"
	"github.com/pubsub/pubsub/server/internal/intake"
)

// storeMargin is how long a remote store may go on saving once the grace is over.
const storeMargin = 200 * time.Millisecond

// A remoteStore is one whose calls may be waiting for a network.
type remoteStore interface {
	// Abandon makes them all fail at once. It may come after Close.
	Abandon()
}

// A Server serves one hub, and one store of durables, on any number of listeners.
type Server struct {
	config  Config
	broker  *broker.Broker
	metrics *console.Metrics
	intake  *intake.Budget

	mu        sync.Mutex
	protocols []protocol

	closeStore   func() error
	abandonStore func()
}

// New returns a server, which must be shut down.
func New(config Config) (*Server, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := &Server{config: config, metrics: console.NewMetrics(), closeStore: func() error { return nil }, abandonStore: func() {}}
	s.intake = intake.New(config.intakeBytes(), config.SlowGrace+intakePatience)
	var store durable.Store
	if config.OpenStore != nil {
		var err error
		store, err = config.OpenStore(durable.Options{
			MaxDurables:      config.MaxDurables,
			MaxQueueBytes:    config.MaxQueueBytes,
			MaxAlikePatterns: config.MaxAlikePatterns,
			Logger:           config.Logger,
			OnSync:           s.metrics.ObserveSync,
		})
		if err != nil {
			return nil, err
		}
		s.closeStore = sync.OnceValue(store.Close)
		if remote, ok := store.(remoteStore); ok {
			s.abandonStore = remote.Abandon
		}
	}
	s.broker = broker.New(broker.Config{
		Hub: hub.Options{
			BufferBytes:      config.BufferBytes,
			TotalBufferBytes: config.TotalBufferBytes,
			SlowGrace:        cmp.Or(config.SlowGrace, -1),
			MaxSubscriptions: config.MaxSubscriptions,
			MaxAlikePatterns: config.MaxAlikePatterns,
		},
		MaxPayloadBytes: config.MaxPayloadBytes,
		MaxHeaders:      config.MaxHeaders,
		MaxHeaderBytes:  config.MaxHeaderBytes,
		Logger:          config.Logger,
		Store:           store,
		Users:           config.Users,
		Network:         config.Cluster,
	})
	return s, nil
}

// Ready waits until the server has joined its cluster, if it has one. Before that,
// it reports NOT_SERVING and refuses work.
func (s *Server) Ready(ctx context.Context) error {
	ready := make(chan struct{})
	announce := sync.OnceFunc(func() { close(ready) })
	s.broker.Watch(func(available bool) {
		if available {
			announce()
		}
	})
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// SetUsers replaces the users of a server that started with some, and ends the
// streams that have lost their rights.
func (s *Server) SetUsers(users *auth.Users) error {
	if s.config.Users == nil || users == nil {
		return errors.New("users can be replaced, but not turned on or off, while the server runs")
	}
	s.broker.SetUsers(users)
	return nil
}

// Shutdown turns health to NOT_SERVING, refuses new work, lets readers take what
// is waiting, and ends their streams with REASON_SHUTTING_DOWN. When ctx ends it
// closes the connections that remain. Last it closes the store, whose error it
// returns. A cluster's NATS that does not answer delays it by under half a second
// past the end of ctx.
func (s *Server) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { time.AfterFunc(storeMargin, s.abandonStore) })()
	s.broker.Shutdown(ctx)
	var stopping sync.WaitGroup
	s.mu.Lock()
	for _, p := range s.protocols {
		stopping.Go(func() { p.Shutdown(ctx) })
	}
	s.mu.Unlock()
	stopping.Wait()
	s.broker.Close()
	return s.closeStore()
}
