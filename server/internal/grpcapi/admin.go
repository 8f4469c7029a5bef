package grpcapi

import (
	"context"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// An adminService implements pubsub.v1.Admin.
type adminService struct {
	pubsubv1.UnsafeAdminServer
	*Server
}

func (s *adminService) ListSubscribers(ctx context.Context, request *pubsubv1.ListSubscribersRequest) (*pubsubv1.ListSubscribersResponse, error) {
	admin, err := s.caller(ctx).Admin()
	if err != nil {
		return nil, err
	}
	subscribers, next, err := admin.ListSubscribers(broker.Page{Size: int(request.GetPageSize()), Token: request.GetPageToken()})
	if err != nil {
		return nil, err
	}
	response := &pubsubv1.ListSubscribersResponse{NextPageToken: next}
	for _, info := range subscribers {
		subscriber := &pubsubv1.Subscriber{
			Id: info.ID, Client: info.Client, User: info.User, Address: info.Address, Protocol: info.Protocol,
			SubscriptionCount: new(int32(info.Count)), BufferedBytes: new(int64(info.BufferedBytes)),
		}
		for _, topic := range info.Topics {
			subscription := &pubsubv1.Subscription{Name: &pubsubv1.Subscription_Channel{Channel: topic.Name}, Group: topic.Group}
			if topic.Kind == hub.Pattern {
				subscription.Name = &pubsubv1.Subscription_Pattern{Pattern: topic.Name}
			}
			subscriber.Subscriptions = append(subscriber.Subscriptions, subscription)
		}
		response.Subscribers = append(response.Subscribers, subscriber)
	}
	return response, nil
}
