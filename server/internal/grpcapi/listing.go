package grpcapi

import (
	"context"

	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// A pageRequest is any request for a listing.
type pageRequest interface {
	GetPattern() string
	GetPageSize() int32
	GetPageToken() string
}

func pageOf(request pageRequest) broker.Page {
	return broker.Page{Pattern: request.GetPattern(), Size: int(request.GetPageSize()), Token: request.GetPageToken()}
}

func (s *pubSubService) ListChannels(ctx context.Context, request *pubsubv1.ListChannelsRequest) (*pubsubv1.ListChannelsResponse, error) {
	channels, next, err := s.caller(ctx).ListChannels(pageOf(request))
	if err != nil {
		return nil, err
	}
	return &pubsubv1.ListChannelsResponse{Channels: channels, NextPageToken: next}, nil
}

func (s *pubSubService) CountSubscribers(ctx context.Context, request *pubsubv1.CountSubscribersRequest) (*pubsubv1.CountSubscribersResponse, error) {
	counts, err := s.caller(ctx).CountSubscribers(request.GetChannels())
	if err != nil {
		return nil, err
	}
	response := &pubsubv1.CountSubscribersResponse{}
	for i, channel := range request.GetChannels() {
		response.Channels = append(response.Channels, &pubsubv1.ChannelSubscribers{
			Channel: channel, Subscribers: proto.Int32(int32(counts[i])),
		})
	}
	return response, nil
}

func (s *pubSubService) CountPatterns(ctx context.Context, _ *pubsubv1.CountPatternsRequest) (*pubsubv1.CountPatternsResponse, error) {
	count, err := s.caller(ctx).CountPatterns()
	if err != nil {
		return nil, err
	}
	return &pubsubv1.CountPatternsResponse{Patterns: proto.Int32(int32(count))}, nil
}
