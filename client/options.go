package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/pubsub/pubsub/internal/wire"
)

// An Option changes how [New] sets up a client.
type Option func(*settings) error

type settings struct {
	metadata     []string          // keys and values, for every call
	dialOptions  []grpc.DialOption // these override transportOptions
	onDisconnect func(cause error)

	hasToken, hasTLS, insecure bool
}

// WithName tells the server who this client is, for its logs. The name must be
// printable ASCII.
func WithName(name string) Option {
	return func(s *settings) error {
		if !printable(name) {
			return fmt.Errorf("client name %q is not printable ASCII", name)
		}
		s.metadata = append(s.metadata, "pubsub-client", name)
		return nil
	}
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// WithToken sends a bearer token, less any white space around it, with every call.
// Unless every address is a loopback one, [New] then needs [WithTLS] or [WithInsecure].
func WithToken(token string) Option {
	token = strings.TrimSpace(token)
	return func(s *settings) error {
		switch {
		case token == "":
			return errors.New("the token is empty")
		case !printable(token):
			return errors.New("the token is not printable ASCII")
		case s.hasToken:
			return errors.New("two tokens are given")
		}
		s.metadata, s.hasToken = append(s.metadata, "authorization", "Bearer "+token), true
		return nil
	}
}

// WithTLS connects with TLS. A nil config trusts the system's authorities.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) error {
		s.dialOptions, s.hasTLS = append(s.dialOptions, grpc.WithTransportCredentials(credentials.NewTLS(config))), true
		return nil
	}
}

// WithInsecure lets a token travel without TLS beyond loopback, as into a service
// mesh. It does not weaken [WithTLS].
func WithInsecure() Option {
	return func(s *settings) error {
		s.insecure = true
		return nil
	}
}

// OnDisconnect has report called each time a subscription or a consumer loses its
// stream and starts to reconnect. Calls may be concurrent. Reconnecting waits for
// report, which must not close the subscription or the client.
func OnDisconnect(report func(cause error)) Option {
	return func(s *settings) error {
		s.onDisconnect = report
		return nil
	}
}

// WithDialer makes connections with dial, which gets an address given to [New].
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
