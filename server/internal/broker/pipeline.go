package broker

import (
	"context"
	"io"
	"sync"
)

// maxPipelineBytes is the memory of one pipeline's waiting batches, past which
// Submit waits too.
const maxPipelineBytes = 8 << 20

// A Pipeline publishes one stream's batches in order. While one waits for the disk
// it accepts the next, so that they share a sync. When none has to wait, Submit
// does all the work itself.
type Pipeline struct {
	caller *Caller
	source Source
	ctx    context.Context // of the stream
	answer func(*Batch) error

	ended context.Context
	stop  context.CancelCauseFunc

	submitting chan struct{} // a lock that, unlike a mutex, can be waited for under synctest

	mu      sync.Mutex
	changed sync.Cond
	waiting []*Batch // the first is being delivered
	bytes   int
	failed  error // of a waiting batch, after which no other may be delivered
}

// NewPipeline returns a pipeline, which must be closed. It calls answer for each
// batch, in order and one at a time; an error from that ends the pipeline.
func (c *Caller) NewPipeline(ctx context.Context, answer func(*Batch) error) (*Pipeline, error) {
	p := &Pipeline{caller: c, source: c.broker.NewSource(), ctx: ctx, answer: answer, submitting: make(chan struct{}, 1)}
	p.changed.L = &p.mu
	p.ended, p.stop = context.WithCancelCause(context.Background())
	if err := c.broker.register(p); err != nil {
		return nil, err
	}
	return p, nil
}

// Submit publishes a batch, now or soon. An error has ended the pipeline.
func (p *Pipeline) Submit(batch *Batch) error {
	p.submitting <- struct{}{}
	defer func() { <-p.submitting }()
	if p.ended.Err() == nil {
		if err := p.submit(batch); err != nil {
			p.stop(err)
		}
	}
	if p.ended.Err() != nil {
		return context.Cause(p.ended)
	}
	return nil
}

func (p *Pipeline) submit(batch *Batch) error {
	if err := p.caller.accept(batch); err != nil {
		return err
	}
	p.mu.Lock()
	if batch.commit == nil && len(p.waiting) == 0 && p.failed == nil {
		p.mu.Unlock()
		return p.complete(batch)
	}
	defer p.mu.Unlock()
	if p.failed != nil {
		return p.failed
	}
	p.waiting = append(p.waiting, batch)
	p.bytes += batch.size()
	if len(p.waiting) == 1 {
		go p.completeWaiting()
	}
	for p.bytes > maxPipelineBytes {
		p.changed.Wait()
	}
	return nil
}

func (p *Pipeline) complete(batch *Batch) (err error) {
	defer p.caller.broker.Recover(&err)
	if err := p.caller.broker.deliver(p.ctx, p.source, batch); err != nil {
		return err
	}
	return p.answer(batch)
}

// completeWaiting runs until no batch waits, which Drain waits for. After a
// failure it answers no more, since answers are matched to batches by order.
func (p *Pipeline) completeWaiting() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.waiting) > 0 {
		batch := p.waiting[0]
		p.mu.Unlock()
		size := batch.size()
		err := p.complete(batch)
		p.mu.Lock()
		p.waiting[0] = nil
		p.waiting, p.bytes = p.waiting[1:], p.bytes-size
		if err != nil {
			p.stop(err)
			p.waiting, p.bytes, p.failed = nil, 0, err
		}
		p.changed.Broadcast()
	}
}

// Drain waits until every batch submitted so far has been answered, or has failed.
func (p *Pipeline) Drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.waiting) > 0 {
		p.changed.Wait()
	}
}

// Finish ends the pipeline with cause once its batches are answered, unless one
// of them fails.
func (p *Pipeline) Finish(cause error) {
	p.Drain()
	p.stop(cause)
}

// Context is cancelled, with the cause, once the pipeline takes no more batches.
func (p *Pipeline) Context() context.Context { return p.ended }

// Close ends the pipeline, and returns when answer will not be called again.
func (p *Pipeline) Close() {
	p.stop(io.ErrClosedPipe)
	p.submitting <- struct{}{}
	defer func() { <-p.submitting }()
	p.Drain()
	p.caller.broker.sessions.remove(p)
}

func (p *Pipeline) recheck() *Error {
	_, err := p.caller.user()
	return err
}

func (p *Pipeline) end(cause *Error) { p.stop(cause) }
