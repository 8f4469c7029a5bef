// Package server is the pubsub server, as `pubsub serve` runs it and as another
// program can embed it.
package server

import (
	"cmp"
	"context"
	"net"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/grpcapi"
)

// A Server serves one hub on any number of listeners.
type Server struct {
	broker *broker.Broker
	grpc   *grpcapi.Server
}

// New returns a server, which must be shut down.
func New(config Config) (*Server, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	b := broker.New(broker.Config{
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
	})
	return &Server{broker: b, grpc: grpcapi.New(b, grpcapi.Config{
		MaxRequestBytes: config.MaxRequestBytes,
		MaxRequestItems: config.MaxRequestItems,
		MaxStreams:      config.MaxStreams,
		Heartbeat:       config.Heartbeat,
		Logger:          config.Logger,
	})}, nil
}

// Serve answers gRPC on listener, and closes it. It returns nil after Shutdown.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Shutdown turns health to NOT_SERVING, refuses new work, lets readers take what
// is waiting, and ends their streams with REASON_SHUTTING_DOWN. When ctx ends it
// closes the connections that remain. It returns once everything has stopped.
func (s *Server) Shutdown(ctx context.Context) {
	s.broker.Shutdown()
	s.grpc.Shutdown(ctx)
}
