package redisapi

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/intake"
)

// acceptRetry is the pause after a failure such as running out of descriptors.
const acceptRetry = 100 * time.Millisecond

// Config is the settings of the Redis-protocol server.
type Config struct {
	// MaxRequestBytes limits one command, and MaxRequestItems the names in it.
	MaxRequestBytes int
	MaxRequestItems int
	Logger          *slog.Logger
	// Intake bounds the commands that have yet to be obeyed.
	Intake *intake.Budget
	// TLS, if set, secures every connection.
	TLS *tls.Config
}

// A Server answers Redis clients on one listener.
type Server struct {
	config  Config
	broker  *broker.Broker
	started time.Time
	lastID  atomic.Int64
	clients atomic.Int64

	open  context.Context // until the grace of a shutdown is over
	close context.CancelFunc

	admitting   sync.Mutex // keeps connections from growing once Shutdown waits for it
	connections sync.WaitGroup
}

// New returns a server for b.
func New(b *broker.Broker, config Config) *Server {
	s := &Server{config: config, broker: b, started: time.Now()}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until the broker stops.
func (s *Server) Serve(listener net.Listener) error {
	running := s.broker.Context()
	defer context.AfterFunc(running, func() { _ = listener.Close() })()
	for failing := false; ; {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case running.Err() != nil:
			return nil
		case !isTemporary(err):
			return err
		default:
			if !failing {
				s.config.Logger.Error("cannot accept Redis connections; retrying", "error", err)
			}
			time.Sleep(acceptRetry)
		}
		failing = err != nil
	}
}

func isTemporary(err error) bool {
	var kind interface{ Temporary() bool }
	return errors.As(err, &kind) && kind.Temporary()
}

func (s *Server) admit(socket net.Conn) {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	if s.broker.Context().Err() != nil {
		_ = socket.Close()
		return
	}
	s.connections.Go(newConnection(s, socket).serve)
}

// Shutdown follows the broker's, and waits for connections to send what they
// hold. When ctx ends it closes those that remain.
func (s *Server) Shutdown(ctx context.Context) {
	defer s.close()
	defer context.AfterFunc(ctx, s.close)()
	s.admitting.Lock()
	s.admitting.Unlock() //nolint:staticcheck // a barrier: whoever locks next finds the broker stopped
	s.connections.Wait()
}
