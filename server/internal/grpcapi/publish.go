package grpcapi

import (
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// maxFailureDetails keeps the answer to a batch of bad messages small.
const maxFailureDetails = 100

// A pubSubService implements pubsub.v1.PubSub.
type pubSubService struct {
	pubsubv1.UnsafePubSubServer
	*Server
}

func (s *pubSubService) Publish(ctx context.Context, request *pubsubv1.PublishRequest) (*pubsubv1.PublishResponse, error) {
	payload, err := wire.Content(request.GetPayload(), []byte(request.GetText()))
	if err != nil {
		return nil, unreadable(err)
	}
	message := hub.Message{Channel: request.GetChannel(), Payload: payload}
	for key, value := range request.GetHeaders() {
		message.Headers = append(message.Headers, hub.Header{Key: key, Value: value})
	}
	batch := broker.Batch{Messages: []hub.Message{message}}
	if err := connectionOf(ctx).publisher.Publish(ctx, &batch); err != nil {
		return nil, err
	}
	if refusal := batch.Refusal(0); refusal != nil {
		return nil, refusal
	}
	return &pubsubv1.PublishResponse{Receivers: &batch.Receivers[0]}, nil
}

func (s *pubSubService) PublishStream(stream pubsubv1.PubSub_PublishStreamServer) error {
	publisher := s.broker.NewPublisher()
	var busy sync.Mutex
	ended := make(chan error, 1)
	s.read(func() error {
		for {
			request := wire.Batch{MaxMessages: s.config.MaxRequestItems, MaxHeaders: s.broker.Config().MaxHeaders}
			if err := stream.RecvMsg(&request); err != nil {
				return err
			}
			if request.Err != nil {
				return unreadable(request.Err)
			}
			batch := broker.Batch{Messages: request.Messages}
			for _, fault := range request.Faults {
				batch.Refuse(fault.Index, unreadable(fault.Err))
			}
			busy.Lock()
			err := publisher.Publish(stream.Context(), &batch)
			request.Release()
			if err == nil {
				err = stream.Send(receipts(&batch))
			}
			busy.Unlock()
			if err != nil {
				return err
			}
		}
	}, func(err error) { ended <- err })

	select {
	case err := <-ended:
		return err
	case <-s.broker.Context().Done():
		busy.Lock()
		defer busy.Unlock()
		return broker.ErrShuttingDown
	}
}

func receipts(batch *broker.Batch) *pubsubv1.PublishStreamResponse {
	response := &pubsubv1.PublishStreamResponse{Receivers: batch.Receivers}
	for i, refusal := range batch.Refusals {
		if refusal == nil {
			continue
		}
		failure := &pubsubv1.PublishFailure{Index: proto.Int32(int32(i)), Reason: reasonOf(refusal)}
		if len(response.Failures) < maxFailureDetails {
			failure.Detail = refusal.Detail
		}
		response.Failures = append(response.Failures, failure)
	}
	return response
}
