package main

import (
	"cmp"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// stubDriver uses the generated gRPC stub with the stock codec, as a client in
// any language would.
type stubDriver struct{ options []grpc.DialOption }

func (stubDriver) String() string { return "generated stub" }

func (d stubDriver) connect(t *trial, address string) (pubsubv1.PubSubClient, error) {
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	connection, err := grpc.NewClient(address, append([]grpc.DialOption{plain}, d.options...)...)
	if err != nil {
		return nil, err
	}
	t.closeAtEnd(connection)
	return pubsubv1.NewPubSubClient(connection), nil
}

func (d stubDriver) publisher(t *trial, headers map[string]string) (publisher, error) {
	stub, err := d.connect(t, t.publishAddress)
	if err != nil {
		return nil, err
	}
	stream, err := stub.PublishStream(t.ctx)
	if err != nil {
		return nil, err
	}
	t.spawn(func() error {
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			if failures := response.GetFailures(); len(failures) > 0 {
				return fmt.Errorf("a publish was refused: %s", failures[0].GetDetail())
			}
		}
	})
	var requests []*pubsubv1.PublishRequest // reused, since Send encodes before it returns
	return newPipeline(t, 256<<10, nil, func(batch []message) error {
		for i, m := range batch {
			if i == len(requests) {
				requests = append(requests, &pubsubv1.PublishRequest{Headers: headers})
			}
			requests[i].Channel, requests[i].Payload = m.channel, m.payload
		}
		return stream.Send(&pubsubv1.PublishStreamRequest{Messages: requests[:len(batch)]})
	}), nil
}

func (d stubDriver) caller(t *trial) (call, error) {
	stub, err := d.connect(t, t.publishAddress)
	return func(channel string, payload []byte) error {
		_, err := stub.Publish(t.ctx, &pubsubv1.PublishRequest{Channel: channel, Payload: payload})
		return err
	}, err
}

func (d stubDriver) subscribe(t *trial, subscribers []subscriber) error {
	for _, s := range subscribers {
		stub, err := d.connect(t, t.subscribeAddress)
		if err != nil {
			return err
		}
		stream, err := stub.Subscribe(t.ctx)
		if err != nil {
			return err
		}
		request := new(pubsubv1.SubscribeRequest)
		if s.patterns {
			request.Command = &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: s.names}}
		} else {
			request.Command = &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: s.names}}
		}
		if err := stream.Send(request); err != nil {
			return err
		}
		for confirmed := 0; confirmed < len(s.names); {
			events, err := receiveEvents(stream, s)
			if err != nil {
				return err
			}
			confirmed += events
		}
		t.spawn(func() (err error) {
			for err == nil {
				_, err = receiveEvents(stream, s)
			}
			return err
		})
	}
	return nil
}

// receiveEvents reads one response, passes on its messages and counts its events.
func receiveEvents(stream pubsubv1.PubSub_SubscribeClient, s subscriber) (int, error) {
	response, err := stream.Recv()
	for _, event := range response.GetEvents() {
		if m := cmp.Or(event.GetMessage(), event.GetPmessage()); m != nil {
			s.receive(m.GetPayload())
		} else if rejection := event.GetRejected(); rejection != nil {
			return 0, fmt.Errorf("a subscription was refused: %s", rejection.GetDetail())
		}
	}
	return len(response.GetEvents()), err
}
