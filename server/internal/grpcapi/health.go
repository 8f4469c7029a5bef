package grpcapi

import (
	"context"
	"maps"
	"slices"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// A healthService is gRPC's own, but ends its watches at shutdown, which they
// would otherwise hold up.
type healthService struct {
	*health.Server
	broker *broker.Broker
}

func newHealthService(b *broker.Broker, server *grpc.Server) *healthService {
	h := &healthService{Server: health.NewServer(), broker: b}
	services := append(slices.Collect(maps.Keys(server.GetServiceInfo())), "")
	b.Watch(func(available bool) {
		status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
		if available {
			status = grpc_health_v1.HealthCheckResponse_SERVING
		}
		for _, service := range services {
			h.SetServingStatus(service, status)
		}
	})
	return h
}

// AuthFuncOverride lets health checks through with no credentials.
func (*healthService) AuthFuncOverride(ctx context.Context, _ string) (context.Context, error) {
	return ctx, nil
}

func (h *healthService) Watch(request *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(h.broker.Context(), cancel)()

	err := h.Server.Watch(request, &grpc.GenericServerStream[grpc_health_v1.HealthCheckRequest, grpc_health_v1.HealthCheckResponse]{
		ServerStream: &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx},
	})
	if h.broker.Context().Err() == nil {
		return err
	}
	// The watch may have been cancelled before it saw the last status.
	if err := stream.Send(&grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}); err != nil {
		return err
	}
	return broker.ErrShuttingDown
}
