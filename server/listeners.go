package server

import (
	"context"
	"fmt"
	"net"

	"github.com/pubsub/pubsub/server/internal/grpcapi"
)

// A protocol serves the broker on one listener.
type protocol interface {
	// Serve returns nil after Shutdown, even if that came first.
	Serve(net.Listener) error
	// Shutdown follows the broker's. It waits for connections to end, and closes
	// those that remain when ctx ends.
	Shutdown(ctx context.Context)
}

// Serve answers gRPC on listener, and closes it. It returns nil after Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	return s.serve(listener, func() protocol {
		config := grpcapi.Config{
			MaxRequestBytes: s.config.MaxRequestBytes,
			MaxRequestItems: s.config.MaxRequestItems,
			MaxStreams:      s.config.MaxStreams,
			Heartbeat:       s.config.Heartbeat,
			Logger:          s.config.Logger,
			Intake:          s.intake,
			TLS:             s.config.TLS,
		}
		if s.config.Metrics {
			config.Metrics = s.metrics.Calls
		}
		return grpcapi.New(s.broker, config)
	})
}

func (s *Server) serve(listener net.Listener, start func() protocol) error {
	defer listener.Close()
	if err := s.config.CheckAddress(listener.Addr()); err != nil {
		return err
	}
	s.mu.Lock()
	if s.broker.Context().Err() != nil {
		s.mu.Unlock()
		return nil
	}
	p := start()
	s.protocols = append(s.protocols, p)
	s.mu.Unlock()
	return p.Serve(spareDescriptors(listener, s.config.Logger))
}

// CheckAddress refuses a TCP address that other machines could reach, unless there
// are both TLS and users, or Insecure is set. Every listener passes through it.
func (c *Config) CheckAddress(address net.Addr) error {
	tcp, ok := address.(*net.TCPAddr)
	if !ok || tcp.IP.IsLoopback() || c.Insecure || c.TLS != nil && c.Users != nil {
		return nil
	}
	return fmt.Errorf("%s is not a loopback address, so it needs both TLS (--tls-cert, --tls-key) and --users; "+
		"if something else secures it, such as a service mesh, pass --insecure", address)
}
