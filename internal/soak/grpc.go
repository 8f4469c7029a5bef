package soak

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/soak/history"
)

// dialGRPC returns a channel that lasts as long as ctx, and the context for its calls.
func dialGRPC(ctx context.Context, address, token string, options ...grpc.DialOption) (*grpc.ClientConn, context.Context, error) {
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	channel, err := grpc.NewClient("passthrough:///"+address, options...)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = channel.Close() })
	return channel, metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), nil
}

// dialGRPC speaks gRPC on the session's connection, and never on another.
func (s *session) dialGRPC() (*grpc.ClientConn, context.Context, error) {
	var used atomic.Bool
	return dialGRPC(s.ctx, "proxy", s.token(),
		// A fixed window keeps the client from buffering for a frozen reader.
		grpc.WithStaticStreamWindowSize(256<<10), grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errors.New("the connection has gone")
			}
			return s.conn, nil
		}))
}

// withReason turns a status that has a reason into an [ending].
func withReason(err error) error {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return ending{history.Reason(info.GetReason()), status.Convert(err).Message()}
		}
	}
	return err
}

func request(p *history.Publish) *pubsubv1.PublishRequest {
	return &pubsubv1.PublishRequest{Channel: p.Channel, Payload: payload(p.ID, p.Size)}
}

func (s *session) newGRPCPublisher() (publisher, error) {
	channel, ctx, err := s.dialGRPC()
	if err != nil {
		return nil, err
	}
	stub := pubsubv1.NewPubSubClient(channel)
	if s.protocol == unary {
		return unaryPublisher{s, ctx, stub}, nil
	}
	stream, err := stub.PublishStream(ctx)
	return streamPublisher{s, stream}, err
}

type unaryPublisher struct {
	*session
	calls context.Context
	stub  pubsubv1.PubSubClient
}

// send makes the whole call, since only calls that do not overlap have an order.
func (u unaryPublisher) send(batch []*history.Publish) {
	response, err := u.stub.Publish(u.calls, request(batch[0]))
	err = withReason(err)
	if reason := refusalIn(err); err == nil || reason != "" {
		u.answer(batch[0], reason, int(response.GetReceivers()), int(response.GetStored()))
	} else {
		u.end(err)
	}
}

func (unaryPublisher) receive([]*history.Publish) error { return nil }

type streamPublisher struct {
	*session
	stream pubsubv1.PubSub_PublishStreamClient
}

func (s streamPublisher) send(batch []*history.Publish) {
	var r pubsubv1.PublishStreamRequest
	for _, p := range batch {
		r.Messages = append(r.Messages, request(p))
	}
	_ = s.stream.Send(&r)
}

func (s streamPublisher) receive(batch []*history.Publish) error {
	response, err := s.stream.Recv()
	if err != nil {
		return withReason(err)
	}
	s.record.Open = true
	receivers, stored := response.GetReceivers(), response.GetStored()
	if len(stored) == 0 {
		stored = make([]int32, len(batch))
	}
	if len(receivers) != len(batch) || len(stored) != len(batch) {
		return garbled("a batch of %d was answered with %v", len(batch), response)
	}
	refusals := map[int]history.Reason{}
	for _, failure := range response.GetFailures() {
		refusals[int(failure.GetIndex())] = history.Reason(failure.GetReason().String())
	}
	for i, p := range batch {
		s.answer(p, refusals[i], int(receivers[i]), int(stored[i]))
	}
	return nil
}

type grpcSubscriber struct {
	group  string
	stream pubsubv1.PubSub_SubscribeClient
}

func (s *session) newGRPCSubscriber() (subscriber, error) {
	channel, ctx, err := s.dialGRPC()
	if err != nil {
		return nil, err
	}
	stream, err := pubsubv1.NewPubSubClient(channel).Subscribe(ctx)
	return grpcSubscriber{s.group, stream}, err
}

func (g grpcSubscriber) command(c history.Command) {
	var r pubsubv1.SubscribeRequest
	switch c.Kind {
	case history.Subscribe:
		r.Command = &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: c.Names, Group: g.group}}
	case history.Unsubscribe:
		r.Command = &pubsubv1.SubscribeRequest_Unsubscribe{Unsubscribe: &pubsubv1.ChannelList{Channels: c.Names}}
	case history.Psubscribe:
		r.Command = &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: c.Names, Group: g.group}}
	case history.Punsubscribe:
		r.Command = &pubsubv1.SubscribeRequest_Punsubscribe{Punsubscribe: &pubsubv1.PatternList{Patterns: c.Names}}
	default:
		r.Command = &pubsubv1.SubscribeRequest_Ping{Ping: &pubsubv1.Ping{Token: c.Names[0]}}
	}
	_ = g.stream.Send(&r)
}

func (g grpcSubscriber) events() ([]history.Event, error) {
	response, err := g.stream.Recv()
	events := make([]history.Event, len(response.GetEvents()))
	for i, event := range response.GetEvents() {
		events[i] = fromGRPC(event)
	}
	return events, withReason(err)
}

func fromGRPC(event *pubsubv1.Event) history.Event {
	switch e := event.GetKind().(type) {
	case *pubsubv1.Event_Message:
		return message(history.Message, e.Message.GetChannel(), e.Message.GetChannel(), e.Message.GetPayload())
	case *pubsubv1.Event_Pmessage:
		return message(history.Pmessage, e.Pmessage.GetPattern(), e.Pmessage.GetChannel(), e.Pmessage.GetPayload())
	case *pubsubv1.Event_Subscribe:
		return history.Event{Kind: history.Subscribe, Name: e.Subscribe.GetChannel(), Count: int(e.Subscribe.GetCount())}
	case *pubsubv1.Event_Unsubscribe:
		return history.Event{Kind: history.Unsubscribe, Name: e.Unsubscribe.GetChannel(), Count: int(e.Unsubscribe.GetCount())}
	case *pubsubv1.Event_Psubscribe:
		return history.Event{Kind: history.Psubscribe, Name: e.Psubscribe.GetPattern(), Count: int(e.Psubscribe.GetCount())}
	case *pubsubv1.Event_Punsubscribe:
		return history.Event{Kind: history.Punsubscribe, Name: e.Punsubscribe.GetPattern(), Count: int(e.Punsubscribe.GetCount())}
	case *pubsubv1.Event_Pong:
		return history.Event{Kind: history.Ping, Name: e.Pong.GetToken()}
	case *pubsubv1.Event_Rejected:
		return history.Event{Kind: history.Rejected, Reason: history.Reason(e.Rejected.GetReason().String())}
	default:
		return history.Event{Kind: "unknown"}
	}
}

func message(kind history.Kind, name, channel string, payload []byte) history.Event {
	return history.Event{Kind: kind, Name: name, Channel: channel, Publish: identify(payload)}
}
