package durable

import (
	"iter"

	"github.com/pubsub/pubsub/hub"
)

// Runs yields the bounds of each run of messages that are on one channel and are
// not skipped, so that a store matches and locks once for all of them.
func Runs(msgs []hub.Message, skip []bool) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for start, end := 0, 0; start < len(msgs); start = end {
			if end++; skip != nil && skip[start] {
				continue
			}
			for end < len(msgs) && msgs[end].Channel == msgs[start].Channel && (skip == nil || !skip[end]) {
				end++
			}
			if !yield(start, end) {
				return
			}
		}
	}
}

// Outcomes is the half of a [Commit] that tells what became of each message.
type Outcomes struct {
	stored  []int32
	refused []error // nil until one is
}

// NewOutcomes returns the outcomes of that many messages that matched no durable.
func NewOutcomes(messages int) Outcomes {
	return Outcomes{stored: make([]int32, messages)}
}

// Accept records that message i went to that many durables.
func (o *Outcomes) Accept(i, durables int) {
	o.stored[i] = int32(durables)
}

// Refuse records why message i went to none.
func (o *Outcomes) Refuse(i int, err error) {
	if o.refused == nil {
		o.refused = make([]error, len(o.stored))
	}
	o.refused[i] = err
}

// Outcome implements [Commit].
func (o *Outcomes) Outcome(i int) (stored int, err error) {
	if o.refused != nil {
		err = o.refused[i]
	}
	return int(o.stored[i]), err
}

// Unmatched implements [Commit].
func (o *Outcomes) Unmatched() int {
	for i := range o.stored {
		if stored, err := o.Outcome(i); stored > 0 || err != nil {
			return i
		}
	}
	return len(o.stored)
}
