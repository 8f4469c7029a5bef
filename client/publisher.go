package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// maxReported bounds the refusals that one error lists.
const maxReported = 100

// A Publisher sends messages in order without waiting for each answer. It is safe
// for concurrent use.
//
// It has one stream. If that breaks, the outcome of the unanswered messages is
// unknown, and the publisher fails for good rather than carry on after a hole.
type Publisher struct {
	pipeline *pipeline

	mu        sync.Mutex
	answered  int
	published int
	receivers int
	refusals  refusals // since the last Flush
}

// Publisher returns a publisher that works until it is closed or ctx ends.
func (c *Client) Publisher(ctx context.Context) *Publisher {
	p := new(Publisher)
	p.pipeline = c.newPipeline(ctx, p.record)
	return p
}

// Send copies m and has it sent as soon as possible, with no need for a Flush.
// It waits only while about 4 MiB are unanswered. An error means that the
// publisher has ended; a message that is refused is reported by Flush instead.
func (p *Publisher) Send(m Message) error {
	// The end of the publisher's own context fails the pipeline, which ends a wait.
	_, _, err := p.pipeline.add(context.Background(), &m)
	return err
}

// Flush waits until every message sent so far is answered. It returns nil if all
// since the last Flush were published. Otherwise its error joins an [*Error] with
// a Position for each of the first 100 that were refused, and the failure of the
// stream if there was one. Refusals do not stop the publisher.
func (p *Publisher) Flush() error {
	failure := p.pipeline.drain()
	p.mu.Lock()
	defer p.mu.Unlock()
	refused := p.refusals.err()
	p.refusals = refusals{}
	return errors.Join(refused, failure)
}

// Close flushes and releases the publisher. It returns what Flush does.
func (p *Publisher) Close() error {
	err := p.Flush()
	p.pipeline.fail(ErrClosed)
	<-p.pipeline.ended
	return err
}

// Totals returns the number of messages that the server has acknowledged as
// published so far, and the sum of their receivers.
func (p *Publisher) Totals() (messages, receivers int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.published, p.receivers
}

func (p *Publisher) record(b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, count := range b.receivers {
		p.receivers += int(count)
	}
	if len(b.refusals) > 0 {
		for _, index := range slices.Sorted(maps.Keys(b.refusals)) {
			b.refusals[index].Position = p.answered + index + 1
			p.refusals.add(b.refusals[index])
		}
	}
	p.answered += b.count
	p.published += b.count - len(b.refusals)
}

// refusals collects the first few of any number of errors.
type refusals struct {
	first []error
	more  int
}

func (r *refusals) add(err *Error) {
	if len(r.first) < maxReported {
		r.first = append(r.first, err)
	} else {
		r.more++
	}
}

func (r *refusals) err() error {
	err := errors.Join(r.first...)
	if r.more > 0 {
		return fmt.Errorf("%w\nand %d more were refused", err, r.more)
	}
	return err
}
