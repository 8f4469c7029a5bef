package broker

import (
	"slices"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/cluster"
	"github.com/pubsub/pubsub/server/durable"
)

// A Batch is some messages to publish and, afterwards, their outcomes.
type Batch struct {
	// Messages are borrowed until Release, or until the batch is answered.
	Messages []hub.Message
	// Receivers has a count for each message.
	Receivers []int32
	// Stored has a count for each message, or is nil if no durable matched any.
	Stored []int32
	// Refusals is nil if no message was refused, or else has an entry for each.
	Refusals []*Error
	// Release, if set, is called as soon as Messages are no longer needed.
	Release func()

	size     int // the memory that it holds, estimated
	commit   durable.Commit
	forwards []forward
}

// A forward is a stretch of a batch, on its way through the cluster.
type forward struct {
	*cluster.Forward
	start int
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

// refused marks the messages that were refused; it is nil if none was.
func (b *Batch) refused() (marks []bool) {
	for _, refusal := range b.Refusals {
		marks = append(marks, refusal != nil)
	}
	return marks
}

func (b *Batch) forwarded() bool {
	return slices.ContainsFunc(b.forwards, func(f forward) bool { return f.Remote() })
}
