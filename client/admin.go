package client

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// A SubscriberStatus describes one Subscribe stream, or one Redis connection that
// has subscribed.
type SubscriberStatus struct {
	// ID is unique while the server runs; its log uses it too.
	ID uint64
	// Client is the name from [WithName], or else a user agent.
	Client string
	// User is empty where no users are configured.
	User    string
	Address string
	// Protocol is "grpc" or "redis".
	Protocol string
	// TopicCount counts all that it holds, and Topics has at most 100 of them.
	TopicCount int
	Topics     []Topic
	// BufferedBytes is what waits in the server to be sent to it.
	BufferedBytes int64
}

// Subscribers lists the live subscribers of one server, those that are furthest
// behind first. Where users are configured, it needs the admin right.
func (c *Client) Subscribers(ctx context.Context) ([]SubscriberStatus, error) {
	var subscribers []SubscriberStatus
	request, page := &pubsubv1.ListSubscribersRequest{PageSize: pageSize}, new(pubsubv1.ListSubscribersResponse)
	err := c.eachPage(ctx, pubsubv1.Admin_ListSubscribers_FullMethodName, request, &request.PageToken, page, func() {
		for _, s := range page.GetSubscribers() {
			subscribers = append(subscribers, subscriberStatusOf(s))
		}
	})
	if err != nil {
		return nil, err
	}
	return subscribers, nil
}

func subscriberStatusOf(s *pubsubv1.Subscriber) SubscriberStatus {
	status := SubscriberStatus{
		ID: s.GetId(), Client: s.GetClient(), User: s.GetUser(), Address: s.GetAddress(), Protocol: s.GetProtocol(),
		TopicCount: int(s.GetSubscriptionCount()), BufferedBytes: s.GetBufferedBytes(),
	}
	for _, held := range s.GetSubscriptions() {
		topic := Channel(held.GetChannel())
		if held.GetPattern() != "" {
			topic = Pattern(held.GetPattern())
		}
		status.Topics = append(status.Topics, topic.InGroup(held.GetGroup()))
	}
	return status
}

// Health returns nil if the server, or any of several, says that it is serving.
// It needs no credentials.
func (c *Client) Health(ctx context.Context) error {
	return c.failOver(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
		if err == nil && response.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			return errorf(ReasonUnavailable, "server %s is %s", c.addr, response.GetStatus())
		}
		return err
	})
}
