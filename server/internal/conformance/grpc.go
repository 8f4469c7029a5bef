package conformance

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// pageSize is small, so that listings take several pages.
const pageSize = 3

type grpcClient struct {
	ctx     context.Context
	conn    *grpc.ClientConn
	stub    pubsubv1.PubSubClient
	batches pubsubv1.PubSub_PublishStreamClient
	events  pubsubv1.PubSub_SubscribeClient
	pending []*pubsubv1.Event
	held    int32 // the count in the last confirmation
}

// GRPC is the [Driver] for pubsub.v1.PubSub, through the generated stubs. It
// writes what it receives as RESP2 would, so its oracle must use [RESP2].
func GRPC(ctx context.Context, addr string) (Client, error) {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	c := &grpcClient{ctx: ctx, conn: conn, stub: pubsubv1.NewPubSubClient(conn)}
	if c.events, err = c.stub.Subscribe(ctx); err == nil {
		c.batches, err = c.stub.PublishStream(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *grpcClient) Close() error { return c.conn.Close() }

func (c *grpcClient) Call(commands []Command) ([]Reply, error) {
	if commands[0][0] == "PUBLISH" {
		return c.publish(commands)
	}
	reply, err := c.query(commands[0][1], commands[0][2:])
	return []Reply{reply}, err
}

func (c *grpcClient) publish(commands []Command) (counts []Reply, err error) {
	var batch pubsubv1.PublishStreamRequest
	for _, command := range commands {
		batch.Messages = append(batch.Messages, &pubsubv1.PublishRequest{Channel: command[1], Payload: []byte(command[2])})
	}
	if len(commands) == 1 {
		response, err := c.stub.Publish(c.ctx, batch.Messages[0])
		return []Reply{integer(response.GetReceivers())}, err
	}
	_ = c.batches.Send(&batch) // Recv tells why it failed
	response, err := c.batches.Recv()
	if failures := response.GetFailures(); len(failures) > 0 {
		return nil, fmt.Errorf("refused: %v", failures)
	}
	for _, receivers := range response.GetReceivers() {
		counts = append(counts, integer(receivers))
	}
	return counts, err
}

func (c *grpcClient) query(name string, arguments []string) (Reply, error) {
	switch name {
	case "NUMPAT":
		response, err := c.stub.CountPatterns(c.ctx, &pubsubv1.CountPatternsRequest{})
		return integer(response.GetPatterns()), err
	case "NUMSUB":
		response, err := c.stub.CountSubscribers(c.ctx, &pubsubv1.CountSubscribersRequest{Channels: arguments})
		var items []Reply
		for _, count := range response.GetChannels() {
			items = append(items, bulk(count.GetChannel()), integer(count.GetSubscribers()))
		}
		return array(items...), err
	case "CHANNELS":
		var names []string
		request := &pubsubv1.ListChannelsRequest{Pattern: optional(arguments), PageSize: pageSize}
		for {
			response, err := c.stub.ListChannels(c.ctx, request)
			names = append(names, response.GetChannels()...)
			if request.PageToken = response.GetNextPageToken(); request.PageToken == "" {
				return bulks(names...), err
			}
		}
	}
	return Reply{}, fmt.Errorf("gRPC has no PUBSUB %s", name)
}

func optional(arguments []string) string {
	if len(arguments) == 0 {
		return ""
	}
	return arguments[0]
}

func (c *grpcClient) Send(command Command) error {
	var request pubsubv1.SubscribeRequest
	switch names := command[1:]; command[0] {
	case "SUBSCRIBE":
		request.Command = &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: names}}
	case "UNSUBSCRIBE":
		request.Command = &pubsubv1.SubscribeRequest_Unsubscribe{Unsubscribe: &pubsubv1.ChannelList{Channels: names}}
	case "PSUBSCRIBE":
		request.Command = &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: names}}
	case "PUNSUBSCRIBE":
		request.Command = &pubsubv1.SubscribeRequest_Punsubscribe{Punsubscribe: &pubsubv1.PatternList{Patterns: names}}
	case "PING":
		request.Command = &pubsubv1.SubscribeRequest_Ping{Ping: &pubsubv1.Ping{Token: optional(names)}}
	default:
		return fmt.Errorf("gRPC has no %s", command[0])
	}
	return c.events.Send(&request)
}

func (c *grpcClient) Receive() (Reply, error) {
	for len(c.pending) == 0 {
		response, err := c.events.Recv()
		if err != nil {
			return Reply{}, err
		}
		c.pending = response.GetEvents()
	}
	event := c.pending[0]
	c.pending = c.pending[1:]
	switch kind := event.GetKind().(type) {
	case *pubsubv1.Event_Message:
		return bulks("message", kind.Message.GetChannel(), string(kind.Message.GetPayload())), nil
	case *pubsubv1.Event_Pmessage:
		return bulks("pmessage", kind.Pmessage.GetPattern(), kind.Pmessage.GetChannel(), string(kind.Pmessage.GetPayload())), nil
	case *pubsubv1.Event_Subscribe:
		return c.confirmation("subscribe", kind.Subscribe.GetChannel(), kind.Subscribe.GetCount()), nil
	case *pubsubv1.Event_Unsubscribe:
		return c.confirmation("unsubscribe", kind.Unsubscribe.GetChannel(), kind.Unsubscribe.GetCount()), nil
	case *pubsubv1.Event_Psubscribe:
		return c.confirmation("psubscribe", kind.Psubscribe.GetPattern(), kind.Psubscribe.GetCount()), nil
	case *pubsubv1.Event_Punsubscribe:
		return c.confirmation("punsubscribe", kind.Punsubscribe.GetPattern(), kind.Punsubscribe.GetCount()), nil
	case *pubsubv1.Event_Pong:
		return c.pong(kind.Pong.GetToken()), nil
	}
	return Reply{}, fmt.Errorf("unexpected event: %v", event)
}

func (c *grpcClient) confirmation(kind, name string, count int32) Reply {
	c.held = count
	if name == "" {
		return array(bulk(kind), null, integer(count))
	}
	return array(bulk(kind), bulk(name), integer(count))
}

func (c *grpcClient) pong(token string) Reply {
	switch {
	case c.held > 0:
		return bulks("pong", token)
	case token == "":
		return Reply{Head: "+PONG"}
	}
	return bulk(token)
}
