package grpcapi

import (
	"context"
	"crypto/tls"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/pubsub/pubsub/server/internal/broker"
)

type callerKey struct{}

// authenticate is the auth middleware's check, which runs once per call. The
// broker goes on checking the caller's rights for as long as the call lasts.
func (s *Server) authenticate(ctx context.Context) (context.Context, error) {
	var token string
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		scheme, rest, _ := strings.Cut(values[0], " ")
		if token = strings.TrimSpace(rest); !strings.EqualFold(scheme, "bearer") || token == "" {
			return nil, broker.Errorf(broker.Unauthenticated, `the authorization metadata is not of the form "Bearer TOKEN"`)
		}
	}
	var state *tls.ConnectionState
	if info, ok := connectionOf(ctx).AuthInfo.(credentials.TLSInfo); ok && token == "" {
		state = new(info.State)
	}
	caller, err := s.broker.Authenticate(token, state)
	if err != nil {
		return nil, err
	}
	return context.WithValue(ctx, callerKey{}, caller), nil
}

func (s *Server) caller(ctx context.Context) *broker.Caller {
	if s.anyone != nil {
		return s.anyone
	}
	return ctx.Value(callerKey{}).(*broker.Caller)
}

func peerOf(ctx context.Context) broker.Peer {
	peer := broker.Peer{Address: connectionOf(ctx).address, Protocol: "grpc"}
	for _, key := range []string{"pubsub-client", "user-agent"} {
		if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
			peer.Client = broker.Shorten(values[0])
			break
		}
	}
	return peer
}
