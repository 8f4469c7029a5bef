package grpcapi

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// maxFailureDetails keeps the answer to a batch of bad messages small.
const maxFailureDetails = 100

// messageOverheadBytes is about what a message holds, beside its text, until it is answered.
const messageOverheadBytes = 256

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
	if err := s.caller(ctx).Publish(ctx, connectionOf(ctx).source, &batch); err != nil {
		return nil, err
	}
	if refusal := batch.Refusal(0); refusal != nil {
		return nil, refusal
	}
	response := &pubsubv1.PublishResponse{Receivers: &batch.Receivers[0]}
	if batch.Stored != nil {
		response.Stored = batch.Stored[0]
	}
	return response, nil
}

func (s *pubSubService) PublishStream(stream pubsubv1.PubSub_PublishStreamServer) error {
	watch := connectionOf(stream.Context()).newSendWatch()
	pipeline, err := s.caller(stream.Context()).NewPipeline(stream.Context(), func(batch *broker.Batch) error {
		held := streamWindowBytes + len(batch.Receivers)*messageOverheadBytes
		return watch.during(held, func() error { return stream.Send(receipts(batch)) })
	})
	if err != nil {
		return err
	}

	s.read(func() error {
		for {
			request := &wire.Batch{MaxMessages: s.config.MaxRequestItems, MaxHeaders: s.broker.Config().MaxHeaders}
			if err := stream.RecvMsg(request); err != nil {
				return err
			}
			if request.Err != nil {
				return unreadable(request.Err)
			}
			batch := &broker.Batch{Messages: request.Messages, Release: holdUntil(stream.Context(), request.Release)}
			for _, fault := range request.Faults {
				batch.Refuse(fault.Index, unreadable(fault.Err))
			}
			if err := pipeline.Submit(batch); err != nil {
				return err
			}
		}
	}, pipeline.Finish)

	<-pipeline.Context().Done()
	return pipeline.Close()
}

func receipts(batch *broker.Batch) *pubsubv1.PublishStreamResponse {
	response := &pubsubv1.PublishStreamResponse{Receivers: batch.Receivers}
	if slices.ContainsFunc(batch.Stored, func(n int32) bool { return n > 0 }) {
		response.Stored = batch.Stored
	}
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
