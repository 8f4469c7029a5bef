package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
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
		s.dialOptions, s.hasTLS = append(s.dialOptions, withSecurity(credentials.NewTLS(config))), true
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
