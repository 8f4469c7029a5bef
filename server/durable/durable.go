// Package durable is the contract between the broker and a store of durables,
// and the rules that every store shares: which settings are valid, where a
// message goes, and what becomes of one that fails.
//
// A durable is a named queue of the messages published to its channels and
// patterns. A message stays in it until a consumer acknowledges it.
//
// The broker checks permissions, and the length and encoding of names. A store
// checks the rest.
package durable

import (
	"context"
	"time"

	"github.com/pubsub/pubsub/hub"
)

// A Store keeps durables. It is safe for concurrent use.
type Store interface {
	// Append queues msgs for every matching durable, leaving out msgs[i] where
	// skip[i] is set; skip may be nil. It returns nil, having allocated nothing,
	// if no durable matches any of them.
	//
	// A message goes to all of its durables or to none, and a refused one does
	// not stop the rest. One goroutine's calls are stored in order. Append copies
	// what it keeps, and blocks only while publishers are outrunning the disk.
	Append(msgs []hub.Message, skip []bool) Commit

	// Put creates a durable, or replaces its settings and keeps its queue.
	Put(ctx context.Context, settings Settings) (Status, error)

	// Get describes one durable.
	Get(ctx context.Context, name string) (Status, error)

	// List describes, in order of name, the first limit durables whose names
	// come after the given one and that keep accepts. A nil keep accepts all.
	List(ctx context.Context, after string, limit int, keep func(*Settings) bool) ([]Status, error)

	// Delete removes a durable and its queue, and ends its consumers with
	// [ErrNotFound]. Its dead-letter queue stays.
	Delete(ctx context.Context, name string) error

	// Attach starts a consumer, which the caller must detach. The durable is on
	// disk by the time it returns.
	Attach(ctx context.Context, attachment Attachment) (Consumer, Status, error)

	// Stats sums up all durables.
	Stats() Stats

	// Close saves what was appended and acknowledged, and ends every consumer
	// with [ErrUnavailable].
	Close() error
}

// A Commit is the result of one [Store.Append].
type Commit interface {
	// Unmatched counts the messages before the first that matched a durable, which
	// need not wait. It can be called at any time.
	Unmatched() int

	// Wait returns nil once every message that was not refused is on disk.
	// After an error, their fate is unknown.
	Wait(ctx context.Context) error

	// Outcome tells how many durables have msgs[i], or why it was refused. Call
	// it after Wait has returned nil.
	Outcome(i int) (stored int, err error)
}

// A Consumer takes messages from one durable, sharing them with its other
// consumers. One goroutine calls Next; any may call the other methods.
type Consumer interface {
	// Next waits for messages and for room in the consumer's window. Those left
	// unacknowledged come first, then the backlog, each oldest first. The result
	// is valid until the next call, and holds one message or about
	// [ResponseBytes]. What is ready is returned even if ctx has ended.
	Next(ctx context.Context) (Deliveries, error)

	// Ack removes messages from the queue. It ignores unknown sequences.
	Ack(sequences []uint64)

	// Nack counts a failure for messages that this consumer holds, and has them
	// delivered again after delay, or after [Backoff] if delay is zero.
	Nack(sequences []uint64, delay time.Duration)

	// Done is closed when the consumer is replaced or detached, its durable is
	// deleted or the store stops, whether or not Next is being called.
	Done() <-chan struct{}

	// Err tells why Done is closed, and is nil until then.
	Err() error

	// Detach hands what the consumer holds to the others. Unless it is [Broken], it
	// also makes the consumer's acknowledgements permanent, which may fail.
	Detach(how Ending) error
}

// An Attachment asks for a consumer.
type Attachment struct {
	// Settings names the durable. With channels or patterns it creates one that
	// is absent. Whatever is set must agree with one that exists.
	Settings Settings
	// Consumer, if set, replaces the durable's consumer of the same name.
	Consumer string
	// MaxInFlight is the most unacknowledged messages to hold; see [Attachment.Window].
	MaxInFlight int
}

// Deliveries is what one call of [Consumer.Next] returns.
type Deliveries struct {
	Items []Delivery
	// Dropped counts the messages lost to DropOldest before these.
	Dropped int64
}

// A Delivery is one message from a queue.
type Delivery struct {
	// Sequence grows within a durable and is the same on a redelivery.
	Sequence uint64
	// Attempt is 1 on the first delivery.
	Attempt int
	Message hub.Message
}

// Status describes a durable. Its slices are shared and must not be changed.
type Status struct {
	Settings Settings
	// Backlog counts unacknowledged messages, those in flight included, and
	// BacklogBytes sums their [hub.Message.Size].
	Backlog, BacklogBytes int64
	// LimitBytes is the most that the queue holds: MaxBytes or the server's limit.
	LimitBytes int64
	Consumers  int
	// DeadLetterOf is, for a dead-letter queue, the durable whose failures it
	// keeps. That durable may have been deleted.
	DeadLetterOf string
}

// Stats sums up a store, for metrics.
type Stats struct {
	Durables, Consumers   int
	Backlog, BacklogBytes int64
	// OldestAge is the age of the oldest unacknowledged message.
	OldestAge time.Duration
	// Fullest is the largest share of its limit, from 0 to 1, that a queue has
	// used. Queues that drop their oldest are full by design and do not count.
	Fullest float64
}
