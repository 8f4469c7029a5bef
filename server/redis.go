package server

import (
	"net"

	"github.com/pubsub/pubsub/server/internal/redisapi"
)

// ServeRedis answers Redis clients on listener, and closes it. They share channels
// and durables with every other listener. It returns nil after Shutdown.
func (s *Server) ServeRedis(listener net.Listener) error {
	return s.serve(listener, func() protocol {
		return redisapi.New(s.broker, redisapi.Config{
			MaxRequestBytes: s.config.MaxRequestBytes,
			MaxRequestItems: s.config.MaxRequestItems,
			Logger:          s.config.Logger,
			Intake:          s.intake,
			TLS:             s.config.TLS,
		})
	})
}
