package broker

import (
	"context"

	"github.com/pubsub/pubsub/hub"
)

// A Batch is some messages to publish and, afterwards, their outcomes.
type Batch struct {
	// Messages are borrowed until the batch is answered.
	Messages []hub.Message
	// Receivers has a count for each message.
	Receivers []int32
	// Refusals is nil if no message was refused, or else has an entry for each.
	Refusals []*Error
}

// Refuse fails one message. An adapter calls it before publishing, for what only
// its protocol can get wrong.
func (b *Batch) Refuse(index int, err *Error) {
	if b.Refusals == nil {
		b.Refusals = make([]*Error, len(b.Messages))
	}
	b.Refusals[index] = err
}

// Refusal says why a message was refused, or is nil.
func (b *Batch) Refusal(index int) *Error {
	if b.Refusals == nil {
		return nil
	}
	return b.Refusals[index]
}

// accepted yields the bounds of each stretch of messages that were not refused.
func (b *Batch) accepted(yield func(start, end int) bool) {
	start := 0
	for i, refusal := range b.Refusals {
		if refusal != nil {
			if start < i && !yield(start, i) {
				return
			}
			start = i + 1
		}
	}
	if start < len(b.Messages) {
		yield(start, len(b.Messages))
	}
}

// A Publisher is one source of messages, as slow subscribers pace it. It is safe
// for concurrent use.
type Publisher struct {
	broker *Broker
	live   *hub.Publisher
}

// NewPublisher returns a publisher, which needs no closing.
func (b *Broker) NewPublisher() *Publisher {
	return &Publisher{broker: b, live: b.hub.NewPublisher()}
}

// Publish fills in the batch's outcomes. After an error they are unknown.
func (p *Publisher) Publish(ctx context.Context, batch *Batch) error {
	if p.broker.running.Err() != nil {
		return ErrShuttingDown
	}
	p.broker.admit(batch)
	batch.Receivers = make([]int32, len(batch.Messages))
	for start, end := range batch.accepted {
		if err := p.live.PublishBatch(ctx, batch.Messages[start:end], batch.Receivers[start:end]); err != nil {
			return err
		}
	}
	return nil
}

// admit refuses the messages that break a rule.
func (b *Broker) admit(batch *Batch) {
	var goodChannel string
	for i := range batch.Messages {
		m := &batch.Messages[i]
		refusal := b.CheckPayloadSize(len(m.Payload))
		if refusal == nil && len(m.Headers) > 0 {
			refusal = b.checkHeaders(m.Headers)
		}
		if refusal == nil && (m.Channel != goodChannel || goodChannel == "") {
			if refusal = checkName("channel", m.Channel); refusal == nil {
				goodChannel = m.Channel
			}
		}
		if refusal != nil {
			batch.Refuse(i, refusal)
		}
	}
}
