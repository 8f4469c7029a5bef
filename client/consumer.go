package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

// detachTimeout is how long the server has to confirm a detach.
const detachTimeout = 5 * time.Second

// A consumer is the [session] behind [Client.Consume].
type consumer struct {
	consumeSettings
	client  *Client
	ctx     context.Context // the caller's
	handler Handler
	attach  *pubsubv1.Attach

	abandon      context.CancelFunc // ends the session without detaching
	stopWatching func() bool
}

// watchContext has the end of the caller's context abandon the session. That is
// right between streams, when there is nothing to detach from.
func (k *consumer) watchContext() { k.stopWatching = context.AfterFunc(k.ctx, k.abandon) }

// Unsent answers go with their stream: on the next, the same name could be a new
// durable, whose sequences mean other messages.
func (*consumer) interrupted(error) {}

func (k *consumer) converse(ctx context.Context, cancel context.CancelFunc, stream grpc.ClientStream) (bool, error) {
	if !k.stopWatching() {
		return false, finalError{k.ctx.Err()}
	}
	// A failure to send ends the stream, and RecvMsg has the cause.
	_ = stream.SendMsg(&pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Attach{Attach: k.attach}})
	s := &shift{consumer: k, stream: stream, desk: newDesk()}
	s.run(ctx, cancel)

	switch detached := errors.Is(s.ended, io.EOF); {
	case s.failure != nil:
		return s.attached, finalError{s.failure}
	case k.ctx.Err() != nil && (detached || !s.attached):
		return s.attached, finalError{k.ctx.Err()}
	case k.ctx.Err() != nil:
		cause := k.client.explain(context.WithoutCancel(ctx), s.ended)
		return true, finalError{fmt.Errorf("the last acknowledgements may not be saved: %w", cause)}
	case s.resized && detached:
		s.ended = errStartOver
	}
	k.watchContext()
	return s.attached, s.ended
}

// A shift is a consumer's work on one stream: a receiver, the workers that call the
// handler, and a sender of their answers.
type shift struct {
	*consumer
	stream grpc.ClientStream
	desk   *desk

	// The receiver sets these.
	attached bool
	resized  bool  // the window was wrong for the durable, so nothing was handled
	ended    error // what ended the stream

	failing sync.Once
	failure error // ends the session
}

func (s *shift) run(ctx context.Context, cancel context.CancelFunc) {
	working, stopWork := context.WithCancel(s.ctx)
	var workers, transport sync.WaitGroup
	// If a handler panics, the stream breaks, and the server counts that as a failure.
	defer transport.Wait()
	defer workers.Wait()
	defer cancel()
	defer stopWork()
	context.AfterFunc(working, s.desk.close)

	received := make(chan struct{})
	transport.Go(func() {
		defer close(received)
		defer stopWork()
		s.ended = s.receiveAll(working, stopWork)
	})
	finished := make(chan struct{})
	transport.Go(func() {
		s.fail(s.sendAll(ctx, finished), stopWork)
		// A half-close could overtake the cancellation, and pass a crash off as a detach.
		if ctx.Err() == nil {
			_ = s.stream.CloseSend() // it always returns nil
		}
	})
	work := func() { s.fail(s.work(working), stopWork) }
	for range s.concurrency - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	close(finished)
	select {
	case <-received:
	case <-time.After(detachTimeout):
	}
}

// fail ends the session with the first error that is not nil.
func (s *shift) fail(err error, stopWork context.CancelFunc) {
	if err != nil {
		s.failing.Do(func() { s.failure = err })
		stopWork()
	}
}

// receiveAll reads ahead of the workers, so that they stop as soon as the stream
// ends: what they have not started on is then another consumer's.
func (s *shift) receiveAll(working context.Context, stopWork context.CancelFunc) error {
	var shipment wire.Shipment
	for {
		if err := s.stream.RecvMsg(&shipment); err != nil {
			return err
		}
		if status := shipment.Attached; status != nil {
			// From now on, a durable that has gone is an error, and not quietly made anew.
			s.attach = &pubsubv1.Attach{Durable: &pubsubv1.Durable{Name: s.attach.GetDurable().GetName()}, Consumer: s.name, MaxInFlight: s.attach.GetMaxInFlight()}
			if window := s.windowFor(status.GetDurable()); window != s.attach.GetMaxInFlight() {
				s.attach.MaxInFlight, s.resized = window, true
				stopWork()
				continue
			}
			s.attached = true
			s.onAttach(durableStatusOf(status))
		}
		if shipment.Dropped > 0 && !s.resized {
			s.onDropped(shipment.Dropped)
		}
		if shipment.Items.Len() > 0 && working.Err() == nil {
			s.desk.add(shipment.Items)
		}
	}
}

func (s *shift) work(ctx context.Context) error {
	var m Message
	for ctx.Err() == nil {
		if ok, err := s.desk.take(&m); !ok || ctx.Err() != nil {
			return err
		}
		if err := s.handler(ctx, m); err == nil || ctx.Err() == nil {
			s.desk.answer(m.Sequence, err == nil)
		}
	}
	return nil
}

// sendAll sends whatever answers have gathered during its last send, until finished
// is closed and none is left. It leaves the report of a failed stream to receiveAll.
func (s *shift) sendAll(ctx context.Context, finished <-chan struct{}) error {
	var batch answers
	for last := false; !last; {
		select {
		case <-s.desk.answered:
		case <-finished:
			last = true
		case <-ctx.Done():
			return nil
		}
		batch = s.desk.swapAnswers(batch)
		if len(batch.acks) > 0 {
			if err := s.flush(); err != nil {
				return err
			}
		}
		for part := range slices.Chunk(batch.acks, batchMessages) {
			_ = s.stream.SendMsg(&pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Ack{Ack: &pubsubv1.Ack{Sequences: part}}})
		}
		for part := range slices.Chunk(batch.nacks, batchMessages) {
			_ = s.stream.SendMsg(&pubsubv1.ConsumeRequest{Command: &pubsubv1.ConsumeRequest_Nack{Nack: &pubsubv1.Nack{Sequences: part}}})
		}
	}
	return nil
}
