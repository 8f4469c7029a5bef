package client

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/pubsub/pubsub/internal/wire"
)

// An Option changes how [New] sets up a client.
type Option func(*settings) error

type settings struct {
	metadata    []string          // keys and values, for every call
	dialOptions []grpc.DialOption // these override transportOptions
}

// WithName tells the server who this client is, for its logs. The name must be
// printable ASCII.
func WithName(name string) Option {
	return func(s *settings) error {
		if strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' }) {
			return fmt.Errorf("client name %q is not printable ASCII", name)
		}
		s.metadata = append(s.metadata, "pubsub-client", name)
		return nil
	}
}

// WithDialer makes connections with dial, which gets the address given to [New].
func WithDialer(dial func(ctx context.Context, addr string) (net.Conn, error)) Option {
	return func(s *settings) error {
		s.dialOptions = append(s.dialOptions, grpc.WithContextDialer(dial))
		return nil
	}
}

const (
	// gRPC gives a window back a quarter at a time, and the server stops waiting
	// for a reader that takes nothing for 0.5 s. A larger window would make
	// readers that are merely slow look stalled.
	streamWindow = 1 << 20
	// This one holds no memory: gRPC gives it back as soon as bytes arrive.
	connectionWindow = 16 << 20
	socketBuffer     = 256 << 10
)

func transportOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(wire.Codec{})),
		experimental.WithBufferPool(wire.Pool{}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(socketBuffer),
		grpc.WithWriteBufferSize(socketBuffer),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: minBackoff, Multiplier: 2, Jitter: 0.5, MaxDelay: maxBackoff},
			MinConnectTimeout: 10 * time.Second,
		}),
	}
}
