package grpcapi

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/durable"
)

// A durablesService implements pubsub.v1.Durables.
type durablesService struct {
	pubsubv1.UnsafeDurablesServer
	*Server
}

func (s *durablesService) PutDurable(ctx context.Context, request *pubsubv1.PutDurableRequest) (*pubsubv1.PutDurableResponse, error) {
	status, err := s.caller(ctx).PutDurable(ctx, settingsOf(request.GetDurable()))
	if err != nil {
		return nil, err
	}
	return &pubsubv1.PutDurableResponse{Status: statusOf(status)}, nil
}

func (s *durablesService) ListDurables(ctx context.Context, request *pubsubv1.ListDurablesRequest) (*pubsubv1.ListDurablesResponse, error) {
	durables, next, err := s.caller(ctx).ListDurables(ctx, pageOf(request))
	if err != nil {
		return nil, err
	}
	response := &pubsubv1.ListDurablesResponse{NextPageToken: next}
	for _, status := range durables {
		response.Durables = append(response.Durables, statusOf(status))
	}
	return response, nil
}

func (s *durablesService) DeleteDurable(ctx context.Context, request *pubsubv1.DeleteDurableRequest) (*pubsubv1.DeleteDurableResponse, error) {
	if err := s.caller(ctx).DeleteDurable(ctx, request.GetName()); err != nil {
		return nil, err
	}
	return &pubsubv1.DeleteDurableResponse{}, nil
}

func settingsOf(d *pubsubv1.Durable) durable.Settings {
	return durable.Settings{
		Name:        d.GetName(),
		Channels:    d.GetChannels(),
		Patterns:    d.GetPatterns(),
		MaxBytes:    d.GetMaxBytes(),
		DropOldest:  d.GetDropOldest(),
		MaxFailures: int(d.GetMaxFailures()),
		AckTimeout:  d.GetAckTimeout().AsDuration(),
	}
}

func statusOf(status durable.Status) *pubsubv1.DurableStatus {
	settings := &status.Settings
	d := &pubsubv1.Durable{
		Name:        settings.Name,
		Channels:    settings.Channels,
		Patterns:    settings.Patterns,
		MaxBytes:    settings.MaxBytes,
		DropOldest:  settings.DropOldest,
		MaxFailures: int32(settings.MaxFailures),
	}
	if settings.AckTimeout > 0 {
		d.AckTimeout = durationpb.New(settings.AckTimeout)
	}
	return &pubsubv1.DurableStatus{
		Durable: d, Backlog: &status.Backlog, BacklogBytes: &status.BacklogBytes, Consumers: new(int32(status.Consumers)),
	}
}
