package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/soak/history"
)

// The first has one consumer, and the second has two.
var durables = []history.Durable{{Name: "sole", Pattern: "kept.a"}, {Name: "shared", Pattern: "kept.*"}}

// consume acks most deliveries, nacks some, and leaves a few to come back when it has gone.
func consume(s *session) error {
	channel, ctx, err := s.dialGRPC()
	if err != nil {
		return err
	}
	stream, err := pubsubv1.NewDurablesClient(channel).Consume(ctx)
	if err != nil {
		return err
	}
	attach := &pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: s.durable}, MaxInFlight: int32(20 + s.dice.IntN(500))}
	if s.dice.oneIn(2) {
		attach.Consumer = s.name
	}
	abrupt := s.dice.oneIn(4)
	_ = stream.Send(&pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Attach{Attach: attach}})

	var (
		sending  sync.Mutex
		detached bool
		leaving  sync.WaitGroup
	)
	leaving.Go(func() {
		if <-s.working.Done(); abrupt {
			s.end(nil)
		}
		sending.Lock()
		defer sending.Unlock()
		detached = true
		_ = stream.CloseSend()
	})
	defer leaving.Wait()
	for {
		s.frozen.pass()
		response, err := stream.Recv()
		sending.Lock()
		if err == nil {
			s.record.Open = true
			for _, answer := range s.handle(response.GetDeliveries(), !detached) {
				_ = stream.Send(answer)
			}
		} else if errors.Is(err, io.EOF) && detached {
			err = ending{reason: history.Detached}
		}
		sending.Unlock()
		if err != nil {
			s.end(withReason(err))
			return nil
		}
	}
}

// handle records deliveries, and returns the answers to them.
func (s *session) handle(deliveries []*pubsubv1.Delivery, canAnswer bool) (answers []*pubsubv1.ConsumeRequest) {
	ack, nack := &pubsubv1.Ack{}, &pubsubv1.Nack{Delay: durationpb.New(s.dice.between(time.Millisecond, 50*time.Millisecond))}
	for _, d := range deliveries {
		e := message(history.Delivery, "", d.GetMessage().GetChannel(), d.GetMessage().GetPayload())
		e.At, e.Sequence = s.round.now(), d.GetSequence()
		switch roll := s.dice.IntN(100); {
		case !canAnswer || roll == 0 && !s.round.draining.Load():
		case roll < 6:
			nack.Sequences = append(nack.Sequences, e.Sequence)
		default:
			ack.Sequences, e.Acked = append(ack.Sequences, e.Sequence), true
		}
		s.record.Events = append(s.record.Events, e)
	}
	if len(ack.Sequences) > 0 {
		answers = append(answers, &pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Ack{Ack: ack}})
	}
	if len(nack.Sequences) > 0 {
		answers = append(answers, &pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Nack{Nack: nack}})
	}
	return answers
}

// manage repeats a call to a node, past no proxy, until it succeeds.
func (r *round) manage(ctx context.Context, node int, what string, call func(context.Context, pubsubv1.DurablesClient) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	address := r.servers.address(node, "grpc")
	if address == "" {
		return fmt.Errorf("%s: the node is down", what)
	}
	channel, ctx, err := dialGRPC(ctx, address, r.servers.memberToken)
	if err != nil {
		return err
	}
	return retry(ctx, what, func(ctx context.Context) error { return call(ctx, pubsubv1.NewDurablesClient(channel)) })
}

func (r *round) createDurables(ctx context.Context) error {
	return r.manage(ctx, 0, "creating the durables", func(ctx context.Context, stub pubsubv1.DurablesClient) error {
		for _, d := range durables {
			settings := &pubsubv1.Durable{Name: d.Name, Patterns: []string{d.Pattern}}
			if _, err := stub.PutDurable(ctx, &pubsubv1.PutDurableRequest{Durable: settings}); err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitDrain waits until a node says that the consumers have emptied every durable.
func (r *round) awaitDrain(ctx context.Context, node int) error {
	return r.manage(ctx, node, fmt.Sprint("draining the durables, as seen by node ", node), func(ctx context.Context, stub pubsubv1.DurablesClient) error {
		list, err := stub.ListDurables(ctx, &pubsubv1.ListDurablesRequest{})
		for _, d := range list.GetDurables() {
			if d.GetBacklog() > 0 {
				return fmt.Errorf("%q still holds %d messages", d.GetDurable().GetName(), d.GetBacklog())
			}
		}
		return err
	})
}
