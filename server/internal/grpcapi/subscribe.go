package grpcapi

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// maxResponseBytes is where a response is cut, unless one event is larger.
const maxResponseBytes = 256 << 10

// writeQuotaBytes is how much gRPC's transport holds for a stream before Send blocks.
const writeQuotaBytes = 64 << 10

// Subscribe sends on the handler's goroutine and receives on another. Where Send
// would block, it waits before it takes the next response. The hub counts only the
// last one taken, and a cut could not free one that a blocked Send held.
func (s *pubSubService) Subscribe(stream pubsubv1.PubSub_SubscribeServer) error {
	ctx := stream.Context()
	subscriber, err := s.caller(ctx).NewSubscriber(peerOf(ctx), wire.Events{})
	if err != nil {
		return err
	}
	defer subscriber.Close()
	var unsent atomic.Int64
	context.AfterFunc(subscriber.Context(), func() { connectionOf(ctx).abandon(&unsent) })

	s.read(func() error {
		for {
			command := wire.Command{MaxNames: s.config.MaxRequestItems}
			if err := stream.RecvMsg(&command); err != nil {
				return err
			}
			obey(subscriber, &command)
		}
	}, func(err error) {
		if !errors.Is(err, io.EOF) || subscriber.Count() == 0 {
			subscriber.Finish(err)
		}
	})

	heartbeat := time.NewTimer(s.config.Heartbeat)
	defer heartbeat.Stop()
	sent := make(chan struct{}, 1)
	moved := func() {
		subscriber.Moved()
		select {
		case sent <- struct{}{}:
		default:
		}
	}
	for {
		for unsent.Load() >= writeQuotaBytes && subscriber.Context().Err() == nil {
			select {
			case <-sent:
			case <-subscriber.Context().Done():
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		chunks, err := subscriber.Take(nil, maxResponseBytes)
		if err != nil {
			return err
		}
		if len(chunks) == 0 {
			heartbeat.Reset(s.config.Heartbeat)
			select {
			case <-subscriber.Ready():
				continue
			case <-ctx.Done():
				return ctx.Err()
			case <-heartbeat.C:
			}
		}
		if err := stream.SendMsg(&wire.Response{Chunks: chunks, Unsent: &unsent, Moved: moved}); err != nil {
			return err
		}
	}
}

// obey carries out one command. Its answers go through the mailbox.
func obey(subscriber *broker.Subscriber, command *wire.Command) {
	if command.Err != nil {
		reject(subscriber, "", unreadable(command.Err))
		return
	}
	if command.Text {
		subscriber.SetEncoder(wire.Events{Text: true})
	}
	kind := hub.Channel
	if command.Verb == wire.Psubscribe || command.Verb == wire.Punsubscribe {
		kind = hub.Pattern
	}
	switch command.Verb {
	case wire.Subscribe, wire.Psubscribe:
		if len(command.Names) == 0 {
			reject(subscriber, "", broker.Errorf(broker.Invalid, "name at least one %s to subscribe to", kind))
		}
		for _, name := range command.Names {
			reject(subscriber, name, subscriber.Subscribe(hub.Topic{Kind: kind, Name: name, Group: command.Group}))
		}
	case wire.Unsubscribe, wire.Punsubscribe:
		if len(command.Names) == 0 {
			subscriber.UnsubscribeAll(kind)
		}
		for _, name := range command.Names {
			reject(subscriber, name, subscriber.Unsubscribe(kind, name))
		}
	case wire.Ping:
		if refusal := broker.CheckLabel("ping's token", command.Token); refusal != nil {
			reject(subscriber, "", refusal)
		} else {
			answer(subscriber, &pubsubv1.Event{Kind: &pubsubv1.Event_Pong{Pong: &pubsubv1.Ping{Token: command.Token}}})
		}
	case wire.NoVerb:
		if !command.Text {
			reject(subscriber, "", broker.Errorf(broker.Invalid,
				"the request has no command: set subscribe, unsubscribe, psubscribe, punsubscribe or ping"))
		}
	}
}

// reject tells the client of a refusal, if there is one.
func reject(subscriber *broker.Subscriber, name string, refusal *broker.Error) {
	if refusal != nil {
		answer(subscriber, &pubsubv1.Event{Kind: &pubsubv1.Event_Rejected{Rejected: &pubsubv1.Rejection{
			Name: broker.Shorten(name), Reason: reasonOf(refusal), Detail: refusal.Detail,
		}}})
	}
}

func answer(subscriber *broker.Subscriber, event *pubsubv1.Event) {
	encoded, err := proto.Marshal(&pubsubv1.SubscribeResponse{Events: []*pubsubv1.Event{event}})
	if err != nil {
		subscriber.Finish(err)
		return
	}
	subscriber.Write(encoded)
}
