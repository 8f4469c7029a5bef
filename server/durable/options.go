package durable

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/pubsub/pubsub/hub"
)

// Defaults for [Options].
const (
	DefaultMaxDurables   = 100_000
	DefaultMaxQueueBytes = 1 << 30
)

// Options are what every store is told. A zero field takes its default.
type Options struct {
	// MaxDurables stops the creation of durables. Dead-letter queues count
	// towards it but are never refused.
	MaxDurables int
	// MaxQueueBytes is the most that a queue holds, whatever its settings ask.
	MaxQueueBytes int64
	// MaxAlikePatterns limits the distinct patterns with the same literal prefix
	// and suffix, all of which a publish may have to try. Its default is the hub's.
	MaxAlikePatterns int
	// Logger receives warnings and errors; by default they are discarded.
	Logger *slog.Logger
	// OnSync is told how long each write took to reach the disk. Publishers wait
	// for it to return, and calls may overlap.
	OnSync func(time.Duration)
}

// WithDefaults returns o with every zero field filled in.
func (o Options) WithDefaults() Options {
	o.MaxDurables = cmp.Or(o.MaxDurables, DefaultMaxDurables)
	o.MaxQueueBytes = cmp.Or(o.MaxQueueBytes, DefaultMaxQueueBytes)
	o.MaxAlikePatterns = cmp.Or(o.MaxAlikePatterns, hub.DefaultMaxAlikePatterns)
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

// TooMany returns the error for a durable that would pass MaxDurables.
func (o Options) TooMany(name string) error {
	return Errorf(ErrLimit, name, "would pass the server's limit of %d durables", o.MaxDurables)
}

// WarnIfFilling logs once each time that a queue rises past four fifths of its
// limit. It keeps in warned whether it has.
func (o Options) WarnIfFilling(warned *bool, settings *Settings, backlogBytes int64) {
	switch limit := o.QueueLimit(settings); {
	case backlogBytes < limit/2:
		*warned = false
	case backlogBytes >= limit-limit/5 && !*warned:
		*warned = true
		o.Logger.Warn("durable is over 80% full", "durable", settings.Name,
			"backlog_bytes", backlogBytes, "limit_bytes", limit, "drop_oldest", settings.DropOldest)
	}
}
