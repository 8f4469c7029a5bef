package client

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"

	"github.com/pubsub/pubsub/internal/direct"
	"github.com/pubsub/pubsub/internal/wire"
)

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
		withSecurity(insecure.NewCredentials()),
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

// A handshaker makes a socket direct. A dialer could too, but gRPC would then neither
// use a proxy nor set TCP_USER_TIMEOUT.
type handshaker struct {
	credentials.TransportCredentials
}

func withSecurity(security credentials.TransportCredentials) grpc.DialOption {
	return grpc.WithTransportCredentials(handshaker{security})
}

func (h handshaker) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return h.TransportCredentials.ClientHandshake(ctx, authority, direct.Wrap(socket))
}

func (h handshaker) Clone() credentials.TransportCredentials {
	return handshaker{h.TransportCredentials.Clone()}
}
