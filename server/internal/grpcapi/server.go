// Package grpcapi serves the broker over gRPC.
package grpcapi

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/broker"
	"github.com/pubsub/pubsub/server/internal/intake"
)

const (
	// A client that has vanished is dropped within these two together.
	pingAfter   = 25 * time.Second
	pingTimeout = 25 * time.Second
	// Half of the second that clients are promised, since their pings jitter.
	minClientPing = 500 * time.Millisecond

	handshakeTimeout = 10 * time.Second
	maxMetadataBytes = 64 << 10

	// Large buffers and fixed windows pay in every core benchmark. A connection
	// holds the buffers only while it has bytes to move.
	socketBufferBytes = 256 << 10
	streamWindowBytes = 1 << 20
	connWindowBytes   = 16 << 20
	// Workers keep their grown stacks, which unary calls would otherwise regrow.
	streamWorkers = 128
)

// Config is the settings of the gRPC server.
type Config struct {
	MaxRequestBytes int
	MaxRequestItems int
	MaxStreams      int
	Heartbeat       time.Duration
	Logger          *slog.Logger
	// Intake bounds the requests that have yet to be handled.
	Intake *intake.Budget
	// TLS, if set, secures every connection.
	TLS *tls.Config
	// Metrics, if set, counts every call.
	Metrics *grpcprom.ServerMetrics
}

// A Server is the gRPC services, with health and reflection.
type Server struct {
	config Config
	broker *broker.Broker
	grpc   *grpc.Server
	health *healthService
	anyone *broker.Caller // every caller, if the broker has no users
	unread unread
	// streaming holds the methods that take more than one request.
	streaming map[string]bool

	// A stream's reader can only be unblocked by its handler's return, so the
	// server owns it.
	readers sync.WaitGroup
}

// New returns a server for b.
func New(b *broker.Broker, config Config) *Server {
	s := &Server{config: config, broker: b}
	s.unread.limit = max(b.Config().Hub.TotalBufferBytes/unreadShare, minUnreadBytes)
	s.anyone, _ = b.Authenticate("", nil)
	security := insecure.NewCredentials()
	if config.TLS != nil {
		security = credentials.NewTLS(config.TLS)
	}
	s.grpc = grpc.NewServer(append(s.interceptors(),
		grpc.Creds(handshaker{security, s}),
		grpc.ForceServerCodecV2(wire.Codec{}),
		experimental.BufferPool(wire.Pool{}),
		grpc.ReadBufferSize(0), // see meter
		grpc.InTapHandle(s.identify),
		grpc.WriteBufferSize(socketBufferBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.MaxRecvMsgSize(config.MaxRequestBytes),
		grpc.MaxHeaderListSize(maxMetadataBytes),
		// Clients wait in silence at HTTP/2's limit, so ours, which refuses, is lower.
		grpc.MaxConcurrentStreams(uint32(2*config.MaxStreams+100)),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPing, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	)...)
	s.grpc.RegisterService(s.guard(pubsubv1.PubSub_ServiceDesc), &pubSubService{Server: s})
	s.grpc.RegisterService(s.guard(pubsubv1.Durables_ServiceDesc), &durablesService{Server: s})
	s.grpc.RegisterService(s.guard(pubsubv1.Admin_ServiceDesc), &adminService{Server: s})
	s.health = newHealthService(b, s.grpc)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	s.streaming = streamingMethods(s.grpc)
	if config.Metrics != nil {
		config.Metrics.InitializeMetrics(s.grpc)
	}
	return s
}

// Serve accepts connections until the server stops.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown follows the broker's, and waits for streams to send what they hold.
// When ctx ends it closes the connections that remain.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.Shutdown()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		s.grpc.GracefulStop()
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
	s.grpc.Stop()
	<-drained
	s.readers.Wait()
}

// read runs a stream's receiving loop, and passes its result to done. The
// recovery middleware covers only the handler's own goroutine.
func (s *Server) read(loop func() error, done func(error)) {
	s.readers.Go(func() {
		var err error
		defer func() { done(err) }()
		defer s.broker.Recover(&err)
		err = loop()
	})
}
