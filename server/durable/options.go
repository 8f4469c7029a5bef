package durable

import (
	"cmp"
	"log/slog"
	"time"
)

// Defaults for [Options].
const (
	DefaultMaxDurables      = 100_000
	DefaultMaxQueueBytes    = 1 << 30
	DefaultMaxAlikePatterns = 1000
)

// Options are what every store is told. A zero field takes its default.
type Options struct {
	// MaxDurables stops the creation of durables. Dead-letter queues count
	// towards it but are never refused.
	MaxDurables int
	// MaxQueueBytes is the most that a queue holds, whatever its settings ask.
	MaxQueueBytes int64
	// MaxAlikePatterns limits the distinct patterns with the same literal prefix
	// and suffix, all of which a publish may have to try.
	MaxAlikePatterns int
	// Logger receives warnings and errors; by default they are discarded.
	Logger *slog.Logger
	// OnSync is told how long each write took to reach the disk. Publishers wait
	// for it to return.
	OnSync func(time.Duration)
}

// WithDefaults returns o with every zero field filled in.
func (o Options) WithDefaults() Options {
	o.MaxDurables = cmp.Or(o.MaxDurables, DefaultMaxDurables)
	o.MaxQueueBytes = cmp.Or(o.MaxQueueBytes, DefaultMaxQueueBytes)
	o.MaxAlikePatterns = cmp.Or(o.MaxAlikePatterns, DefaultMaxAlikePatterns)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.OnSync == nil {
		o.OnSync = func(time.Duration) {}
	}
	return o
}

// QueueLimit is the most bytes that a durable with these settings holds.
func (o Options) QueueLimit(settings *Settings) int64 {
	return min(cmp.Or(settings.MaxBytes, o.MaxQueueBytes), o.MaxQueueBytes)
}
