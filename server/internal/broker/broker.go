// Package broker is the one gate between the protocols and the hub. Every rule
// lives here: what is valid, the limits, and the errors. An adapter translates,
// and decides nothing.
package broker

import (
	"context"
	"log/slog"
	"sync"

	"github.com/pubsub/pubsub/hub"
)

// Config is a broker's settings, all of which must be set.
type Config struct {
	Hub             hub.Options
	MaxPayloadBytes int
	MaxHeaders      int
	MaxHeaderBytes  int
	Logger          *slog.Logger
}

// A Broker serves publishers and subscribers of any protocol.
type Broker struct {
	config   Config
	hub      *hub.Hub
	listings sync.Map // of a listing's id to a weak pointer to it

	running context.Context
	stop    context.CancelCauseFunc
}

// New returns a running broker.
func New(config Config) *Broker {
	b := &Broker{config: config, hub: hub.New(config.Hub)}
	b.running, b.stop = context.WithCancelCause(context.Background())
	return b
}

// Config returns the broker's settings.
func (b *Broker) Config() Config { return b.config }

// Shutdown refuses further work and ends every session. Subscribers may still
// read what was waiting for them.
func (b *Broker) Shutdown() { b.stop(ErrShuttingDown) }

// Context is cancelled by Shutdown.
func (b *Broker) Context() context.Context { return b.running }

// A Caller says who is at the other end of a call or connection.
type Caller struct {
	// Client is the name that it gave itself.
	Client  string
	Address string
}
