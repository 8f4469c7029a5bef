package broker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
)

// maxPipelineBytes is the memory of one pipeline's waiting batches, past which
// Submit waits too.
const maxPipelineBytes = 8 << 20

// ErrOverdue ends a publisher whose answers a shutdown cannot give.
var ErrOverdue = Errorf(Unavailable, "server unavailable: it has to stop and could wait no longer, so the outcome of unanswered publishes is unknown")

// An accepted batch passes through these stages, each of which may have to wait.
const (
	stageDeliver = iota // for the disk
	stageAnswer         // for other nodes
	stageCount
)

// A Pipeline publishes one stream's batches in order. While one waits it accepts the
// next, so that they share a sync or a round trip. A stage has a goroutine only while
// batches wait in it; when none has to, Submit does all the work itself.
type Pipeline struct {
	caller *Caller
	source Source
	ctx    context.Context // of the stream, but it also ends once a shutdown is overdue
	forget func()
	answer func(*Batch) error

	ended context.Context
	stop  context.CancelCauseFunc

	submitting chan struct{} // a lock that, unlike a mutex, can be waited for under synctest
	refused    error         // by the last submit

	mu      sync.Mutex
	changed sync.Cond
	waiting [stageCount][]*Batch // the first of each is being worked on
	bytes   int
	failed  error // of a waiting batch; answers go by order, so none may follow
}

// NewPipeline returns a pipeline, which must be closed. It calls answer for each
// batch, in order and one at a time; an error from that ends the pipeline.
func (c *Caller) NewPipeline(ctx context.Context, answer func(*Batch) error) (*Pipeline, error) {
	p := &Pipeline{caller: c, source: c.broker.newOrderedSource(), answer: answer, submitting: make(chan struct{}, 1)}
	p.changed.L = &p.mu
	p.ended, p.stop = context.WithCancelCause(context.Background())
	if err := c.broker.register(p); err != nil {
		return nil, err
	}
	var cancel context.CancelCauseFunc
	p.ctx, cancel = context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(c.broker.overdue, func() { cancel(ErrOverdue) })
	p.forget = func() { unwatch(); cancel(nil) }
	return p, nil
}

// Submit publishes a batch, now or soon. An error has ended the pipeline.
func (p *Pipeline) Submit(batch *Batch) error {
	p.submitting <- struct{}{}
	defer func() { <-p.submitting }()
	if p.ended.Err() == nil {
		if p.refused = p.submit(batch); p.refused != nil {
			p.stop(p.refused)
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
	err := p.pass(stageDeliver, batch, batch.commit != nil)
	p.awaitBytes(maxPipelineBytes)
	return err
}

// pass gives a batch to a stage.
func (p *Pipeline) pass(stage int, batch *Batch, mustWait bool) error {
	p.mu.Lock()
	if !mustWait && len(p.waiting[stage]) == 0 && p.failed == nil {
		p.mu.Unlock()
		return p.work(stage, batch)
	}
	defer p.mu.Unlock()
	if p.failed != nil {
		return p.failed
	}
	p.waiting[stage] = append(p.waiting[stage], batch)
	p.bytes += batch.size
	if len(p.waiting[stage]) == 1 {
		go p.workOff(stage)
	}
	return nil
}

func (p *Pipeline) work(stage int, batch *Batch) (err error) {
	b := p.caller.broker
	defer b.Recover(&err)
	defer func() {
		if errors.Is(err, context.Canceled) && p.ctx.Err() != nil {
			err = context.Cause(p.ctx)
		}
	}()
	if stage == stageDeliver {
		if err := b.deliver(p.ctx, p.source, batch); err != nil {
			return err
		}
		return p.pass(stageAnswer, batch, batch.forwarded())
	}
	if err := b.conclude(p.ctx, batch); err != nil {
		return err
	}
	return p.answer(batch)
}

// workOff runs until no batch waits in a stage, which Drain waits for.
func (p *Pipeline) workOff(stage int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for queue := &p.waiting[stage]; len(*queue) > 0; p.changed.Broadcast() {
		batch := (*queue)[0]
		if p.failed == nil {
			p.mu.Unlock()
			err := p.work(stage, batch)
			p.mu.Lock()
			if err != nil {
				p.failed = cmp.Or(p.failed, err)
				p.stop(err)
			}
		}
		(*queue)[0] = nil
		*queue, p.bytes = (*queue)[1:], p.bytes-batch.size
	}
}

func (p *Pipeline) awaitBytes(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.bytes > limit {
		p.changed.Wait()
	}
}

// Drain waits until every batch submitted so far has been answered, or has failed.
func (p *Pipeline) Drain() { p.awaitBytes(0) }

// Finish ends the pipeline with cause once its batches are answered, unless one
// of them fails.
func (p *Pipeline) Finish(cause error) {
	p.Drain()
	p.stop(cause)
}

// Context is cancelled, with the cause, once the pipeline takes no more batches.
func (p *Pipeline) Context() context.Context { return p.ended }

// Close ends the pipeline, and returns when answer will not be called again. The error
// is why it ended; but that of a batch which failed afterwards comes first, since it may
// say that an outcome is unknown.
func (p *Pipeline) Close() error {
	p.stop(io.ErrClosedPipe)
	p.submitting <- struct{}{}
	defer func() { <-p.submitting }()
	p.Drain()
	p.caller.broker.sessions.remove(p)
	p.forget()
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.failed, p.refused, context.Cause(p.ended))
}

func (p *Pipeline) recheck() *Error {
	_, err := p.caller.user()
	return err
}

func (p *Pipeline) end(cause *Error) { p.stop(cause) }
