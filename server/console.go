package server

import (
	"context"
	"net"
	"time"

	"github.com/pubsub/pubsub/server/internal/console"
)

// ServeConsole answers HTTP on listener, and closes it: Prometheus metrics at
// /metrics, a status page at / and profiles at /debug/pprof/. It returns nil after
// Shutdown. gRPC calls are among the metrics only if [Config.Metrics] is set.
func (s *Server) ServeConsole(listener net.Listener) error {
	return s.serve(listener, func() protocol {
		return consoleProtocol{console.New(s.broker, s.metrics, s.config.TLS)}
	})
}

// consoleGrace is short, since no message waits there, and net/http would wait five
// seconds for a connection that has sent nothing, as browsers keep in reserve.
const consoleGrace = 500 * time.Millisecond

type consoleProtocol struct{ *console.Server }

func (c consoleProtocol) Shutdown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, consoleGrace)
	defer cancel()
	c.Server.Shutdown(ctx)
}
