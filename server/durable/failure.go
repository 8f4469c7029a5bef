package durable

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pubsub/pubsub/hub"
)

// DeadSuffix turns a durable's name into that of its dead-letter queue.
const DeadSuffix = ".dead"

// The headers that a message gains in a dead-letter queue.
const (
	HeaderDurable  = "pubsub-dead-durable"
	HeaderSequence = "pubsub-dead-sequence"
	HeaderFailures = "pubsub-dead-failures"
	HeaderReason   = "pubsub-dead-reason"
)

// A Failure is one way for a delivery to fail, as [HeaderReason] spells it.
type Failure string

// The failures that count towards [Settings.MaxFailures].
const (
	Nacked       Failure = "nack"
	TimedOut     Failure = "ack-timeout"
	StreamBroken Failure = "broken-stream"
)

// DeadLetterOf returns the durable whose dead-letter queue has the given name,
// or "" if it is not such a name.
func DeadLetterOf(name string) string {
	if owner, ok := strings.CutSuffix(name, DeadSuffix); ok {
		return owner
	}
	return ""
}

// DeadLetterQueue returns the settings of this durable's dead-letter queue,
// which is as large, matches no publish, and never drops a message.
func (s Settings) DeadLetterQueue() Settings {
	return Settings{Name: s.Name + DeadSuffix, MaxBytes: s.MaxBytes}
}

// DeadLetter returns m with the headers that say why it left the named durable.
// They replace any of the same keys, which a publisher could have forged.
func DeadLetter(m hub.Message, name string, sequence uint64, failures int, last Failure) hub.Message {
	why := []hub.Header{
		{Key: HeaderDurable, Value: name},
		{Key: HeaderSequence, Value: strconv.FormatUint(sequence, 10)},
		{Key: HeaderFailures, Value: strconv.Itoa(failures)},
		{Key: HeaderReason, Value: string(last)},
	}
	kept := slices.DeleteFunc(slices.Clone(m.Headers), func(h hub.Header) bool {
		return slices.ContainsFunc(why, func(own hub.Header) bool { return own.Key == h.Key })
	})
	m.Headers = slices.Concat(kept, why)
	return m
}

// Backoff is how long a message waits after a nack that gives no delay: 100 ms
// after the first attempt, doubling up to a minute.
func Backoff(attempt int) time.Duration {
	return min(100*time.Millisecond<<min(max(attempt-1, 0), 10), time.Minute)
}
