package client

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"google.golang.org/grpc"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

const (
	// A batch is full once it reaches either of these. The server wakes each
	// subscriber once a batch, so size pays in the spread and patterns benchmarks.
	batchBytes    = 512 << 10
	batchMessages = wire.MaxClientItems

	// A batch that is not full waits while eagerBatches are unanswered. So batches
	// grow with the load, and need no timer.
	eagerBatches = 2
	maxBatches   = 8
)

// A batch is the messages of one request. Once done is closed it does not change.
type batch struct {
	count     int
	done      chan struct{}
	receivers []int32
	stored    []int32        // empty if all are 0
	refusals  map[int]*Error // by index
	err       error          // the stream failed first
}

// refuse records the first reason given for a message.
func (b *batch) refuse(index int, err *Error) {
	if b.refusals == nil {
		b.refusals = make(map[int]*Error)
	}
	if b.refusals[index] == nil {
		b.refusals[index] = err
	}
}

// A pipeline gathers messages into batches on one PublishStream, and ends with
// that stream. One goroutine sends and one receives, so that callers only ever
// wait where their context can interrupt them.
type pipeline struct {
	ctx      context.Context
	cancel   context.CancelFunc
	answered func(*batch) // if set, is called with each answer, with mu held
	sendable signal
	ended    chan struct{}
	node     *node // set before the first answer

	mu       sync.Mutex
	stream   grpc.ClientStream // nil until it is open
	outbox   wire.Outbox
	filling  *batch        // describes the outbox; nil if that is empty
	room     chan struct{} // set while callers wait for the outbox to be sent
	inFlight []*batch
	sending  bool
	crowded  bool  // the last batch held several messages
	err      error // why the stream ended
	lost     bool  // err has cost a message
}

func (c *Client) newPipeline(ctx context.Context, answered func(*batch)) *pipeline {
	p := &pipeline{answered: answered, sendable: newSignal(), ended: make(chan struct{})}
	p.ctx, p.cancel = context.WithCancel(ctx)
	c.start(func() {
		defer close(p.ended)
		var sender sync.WaitGroup
		defer sender.Wait()
		p.node = c.nodes.pick(p.ctx)
		stream, err := c.openStream(p.ctx, p.node, pubsubv1.PubSub_PublishStream_FullMethodName)
		if err == nil {
			sender.Go(func() { p.sendAll(stream) })
			err = p.receiveAll(stream)
		}
		err = c.explain(ctx, err)
		if p.ctx.Err() == nil {
			c.nodes.leaveAfter(err, p.node)
		}
		p.fail(err)
	})
	return p
}

// add copies m into a batch, and returns that batch and m's index in it.
func (p *pipeline) add(ctx context.Context, m *Message) (*batch, int, error) {
	size, invalid := m.measure()
	if invalid != nil {
		// An empty message, which the server refuses too, keeps its place.
		m, size = new(Message), wire.PublishSize("", nil, nil)
	}

	p.mu.Lock()
	for p.err == nil && !p.fits(size) {
		if p.room == nil {
			p.room = make(chan struct{})
			p.wakeSender()
		}
		room := p.room
		p.mu.Unlock()
		if err := await(ctx, room); err != nil {
			return nil, 0, err
		}
		p.mu.Lock()
	}
	if err := p.err; err != nil {
		p.lost = true
		p.mu.Unlock()
		return nil, 0, err
	}

	if p.filling == nil {
		p.filling = &batch{done: make(chan struct{})}
	}
	b, index := p.filling, p.filling.count
	b.count++
	p.outbox.Add(size, m.Channel, m.Payload, m.Headers)
	if invalid != nil {
		b.refuse(index, invalid)
	}
	if index == 0 {
		if len(p.inFlight) == 0 && !p.crowded && p.due() {
			// A lone caller saves a hand-off (BenchmarkRoundTrip). It cannot block:
			// all that was sent has been answered, so gRPC has room for a request.
			p.send()
		}
		p.wakeSender()
	}
	p.mu.Unlock()
	return b, index, nil
}

func (p *pipeline) fits(size int) bool {
	used := p.outbox.Size()
	return p.filling == nil || used < batchBytes && p.filling.count < batchMessages && used+size <= maxPublishBytes
}

// due reports whether the outbox should be sent now.
func (p *pipeline) due() bool {
	limit := eagerBatches
	if p.room != nil {
		limit = maxBatches
	}
	return p.filling != nil && p.stream != nil && !p.sending && len(p.inFlight) < limit
}

func (p *pipeline) wakeSender() {
	if p.due() {
		p.sendable.raise()
	}
}

// send sends the outbox. It is called with mu held, and releases it meanwhile.
func (p *pipeline) send() {
	request := p.outbox.Take()
	p.inFlight = append(p.inFlight, p.filling)
	p.sending, p.crowded = true, p.filling.count > 1
	p.makeRoom()
	p.mu.Unlock()
	_ = p.stream.SendMsg(request) // a failure ends the stream, and RecvMsg has the cause
	p.mu.Lock()
	p.sending = false
}

func (p *pipeline) makeRoom() {
	p.filling = nil
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

func (p *pipeline) sendAll(stream grpc.ClientStream) {
	p.mu.Lock()
	p.stream = stream
	for {
		for p.due() {
			p.send()
		}
		p.mu.Unlock()
		if await(p.ctx, p.sendable) != nil {
			return
		}
		// Let the callers that the last answer woke join (BenchmarkPublishParallel).
		runtime.Gosched()
		p.mu.Lock()
	}
}

func (p *pipeline) receiveAll(stream grpc.ClientStream) error {
	var outcomes wire.Outcomes
	for {
		if err := stream.RecvMsg(&outcomes); err != nil {
			return err
		}
		p.mu.Lock()
		err := p.settle(&outcomes)
		p.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

// settle gives the oldest batch its answer.
func (p *pipeline) settle(outcomes *wire.Outcomes) error {
	if len(p.inFlight) == 0 || p.inFlight[0].count != len(outcomes.Receivers) ||
		len(outcomes.Stored) != 0 && len(outcomes.Stored) != len(outcomes.Receivers) {
		return errorf(ReasonUnspecified, "the server's answer does not match the batch that was published")
	}
	b := p.inFlight[0]
	p.inFlight = slices.Delete(p.inFlight, 0, 1)
	b.receivers, b.stored = outcomes.Receivers, outcomes.Stored
	for _, failure := range outcomes.Failures {
		b.refuse(int(failure.GetIndex()), refusal(failure))
	}
	if p.answered != nil {
		p.answered(b)
	}
	close(b.done)
	p.wakeSender()
	return nil
}

// fail ends the pipeline, and every unanswered batch, with err.
func (p *pipeline) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
	if p.err != nil {
		return
	}
	p.err = err
	if p.filling != nil {
		p.inFlight = append(p.inFlight, p.filling)
	}
	for _, b := range p.inFlight {
		b.err, p.lost = err, true
		close(b.done)
	}
	p.inFlight, p.outbox = nil, wire.Outbox{}
	p.makeRoom()
}

// drain waits for the answer to every message added so far. It returns an error
// if one of them will never have an answer.
func (p *pipeline) drain() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.filling
	if last == nil && len(p.inFlight) > 0 {
		last = p.inFlight[len(p.inFlight)-1]
	}
	if last != nil {
		p.mu.Unlock()
		<-last.done
		p.mu.Lock()
	}
	if p.lost {
		return p.err
	}
	return nil
}
