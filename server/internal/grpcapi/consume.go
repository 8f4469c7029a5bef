package grpcapi

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/internal/broker"
)

var errAttachFirst = broker.Errorf(broker.Invalid, "the first request on a Consume stream must be attach, and no other may be")

// A consumeStream is one call of Consume. The handler's goroutine sends, and a
// reader takes the acknowledgements.
type consumeStream struct {
	*Server
	stream   pubsubv1.Durables_ConsumeServer
	consumer *broker.Consumer
	text     bool
	unsent   atomic.Int64
}

func (s *durablesService) Consume(stream pubsubv1.Durables_ConsumeServer) error {
	ctx := stream.Context()
	c := &consumeStream{Server: s.Server, stream: stream}
	attach, err := c.awaitAttach()
	if err != nil {
		return err
	}
	consumer, status, err := s.caller(ctx).Attach(ctx, peerOf(ctx), durable.Attachment{
		Settings: settingsOf(attach.GetDurable()), Consumer: attach.GetConsumer(), MaxInFlight: int(attach.GetMaxInFlight()),
	})
	if err != nil {
		return err
	}
	defer consumer.Detach(durable.Broken) //nolint:errcheck // the stream has ended already, with an error of its own
	c.consumer, c.text = consumer, attach.GetText()
	s.readers.Go(func() {
		<-consumer.Done()
		connectionOf(ctx).abandon(&c.unsent)
	})

	if err := stream.Send(&pubsubv1.ConsumeResponse{Attached: statusOf(status)}); err != nil {
		return err
	}
	// What is ready goes out before a half-close is read, so that a look shows it.
	if err := c.sendNext(0); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	var detaching atomic.Bool
	detached := make(chan error, 1)
	s.read(c.readAnswers, func(err error) {
		detaching.Store(true)
		how := durable.Broken
		if errors.Is(err, io.EOF) {
			how = durable.Detached
		}
		if failure := consumer.Detach(how); failure != nil {
			err = failure
		}
		detached <- err
	})
	for {
		err := c.sendNext(s.config.Heartbeat)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = stream.Send(&pubsubv1.ConsumeResponse{})
		}
		if detaching.Load() {
			return <-detached
		}
		if err != nil {
			return err
		}
	}
}

// awaitAttach reads the first request, without holding up a shutdown.
func (c *consumeStream) awaitAttach() (*pubsubv1.Attach, error) {
	var request pubsubv1.ConsumeRequest
	received := make(chan error, 1)
	c.read(func() error { return c.decode(c.stream.RecvMsg, &request) }, func(err error) { received <- err })
	select {
	case <-c.broker.Context().Done():
		return nil, broker.ErrShuttingDown
	case err := <-received:
		if errors.Is(err, io.EOF) || err == nil && request.GetAttach() == nil {
			err = errAttachFirst
		}
		return request.GetAttach(), err
	}
}

// sendNext sends the next deliveries, if there are any within patience.
func (c *consumeStream) sendNext(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(c.stream.Context(), patience)
	defer cancel()
	deliveries, err := c.consumer.Next(ctx)
	if err != nil {
		return err
	}
	size := 0
	for i := range deliveries.Items {
		size += wire.DeliverySize(&deliveries.Items[i].Message)
	}
	response := wire.NewConsumeResponse(size, deliveries.Dropped, &c.unsent)
	for i := range deliveries.Items {
		item := &deliveries.Items[i]
		response.Add(item.Sequence, item.Attempt, &item.Message, c.text)
	}
	return c.stream.SendMsg(response)
}

func (c *consumeStream) readAnswers() error {
	for {
		var request pubsubv1.ConsumeRequest
		if err := c.decode(c.stream.RecvMsg, &request); err != nil {
			return err
		}
		switch command := request.GetCommand().(type) {
		case *pubsubv1.ConsumeRequest_Ack:
			c.consumer.Ack(command.Ack.GetSequences())
		case *pubsubv1.ConsumeRequest_Nack:
			delay := command.Nack.GetDelay().AsDuration()
			if delay == 0 && command.Nack.GetDelay() != nil {
				delay = time.Nanosecond // zero would ask for the backoff
			}
			if err := c.consumer.Nack(command.Nack.GetSequences(), delay); err != nil {
				return err
			}
		case *pubsubv1.ConsumeRequest_Attach:
			return errAttachFirst
		default:
			return broker.Errorf(broker.Invalid, "the request has no command: set ack or nack")
		}
	}
}
