package server

import (
	"net"

	"github.com/pubsub/pubsub/server/internal/console"
)

// ServeConsole answers HTTP on listener, and closes it: Prometheus metrics at
// /metrics, a status page at / and profiles at /debug/pprof/. It returns nil after
// Shutdown. gRPC calls are among the metrics only if [Config.Metrics] is set.
func (s *Server) ServeConsole(listener net.Listener) error {
	return s.serve(listener, func() protocol {
		return console.New(s.broker, s.metrics, s.config.TLS)
	})
}
