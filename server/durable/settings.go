package durable

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
)

// Limits that every store keeps.
const (
	// MaxNames and MaxNameBytes limit one durable's channels and patterns
	// together, so that its status always fits in a response.
	MaxNames     = 10_000
	MaxNameBytes = 256 << 10

	// DefaultInFlight and MaxInFlight are the usual and the largest window of a
	// consumer in messages, and MaxInFlightBytes is its window in bytes.
	DefaultInFlight  = 1000
	MaxInFlight      = 65_536
	MaxInFlightBytes = 16 << 20

	// ResponseBytes is about the most that one call of [Consumer.Next] returns.
	ResponseBytes = 256 << 10

	// JoinDelay is how long a consumer that joins running ones takes nothing. One
	// that only looks has left by then, without having reordered their messages.
	JoinDelay = 100 * time.Millisecond
	// LongestWait caps a nack's delay and an ack timeout, so that no deadline overflows.
	LongestWait = 100 * 365 * 24 * time.Hour
)

// ResponseSize is roughly what delivering m counts towards [ResponseBytes].
func ResponseSize(m *hub.Message) int {
	const fieldOverhead = 24
	return m.Size() + fieldOverhead*(1+len(m.Headers))
}

// Settings define a durable.
type Settings struct {
	Name string
	// Channels and Patterns choose its messages. One that matches several times
	// is kept once. A store returns both sorted, without repeats.
	Channels, Patterns []string
	// MaxBytes is the most that its queue holds; zero means the server's limit.
	MaxBytes int64
	// DropOldest makes room in a full queue, which otherwise refuses publishes.
	DropOldest bool
	// MaxFailures moves a message to the dead-letter queue; zero means never.
	MaxFailures int
	// AckTimeout fails a message that was held this long; zero means never.
	AckTimeout time.Duration
}

// Subscribes reports whether s has a channel or a pattern.
func (s Settings) Subscribes() bool {
	return len(s.Channels)+len(s.Patterns) > 0
}

// Normalize checks that s can define a durable, and returns it as a store keeps
// it, sharing no memory with s.
func (s Settings) Normalize() (Settings, error) {
	if err := s.checkValues(); err != nil {
		return Settings{}, err
	}
	if strings.HasSuffix(s.Name, DeadSuffix) {
		return Settings{}, Errorf(ErrInvalid, s.Name, "ends in %q, which is reserved for dead-letter queues", DeadSuffix)
	}
	if !s.Subscribes() {
		return Settings{}, Errorf(ErrInvalid, s.Name, "needs a channel or a pattern")
	}
	s.Name, s.Channels, s.Patterns = strings.Clone(s.Name), nameSet(s.Channels), nameSet(s.Patterns)
	names, size := slices.Concat(s.Channels, s.Patterns), 0
	for _, name := range names {
		size += len(name)
	}
	if len(names) > MaxNames || size > MaxNameBytes {
		return Settings{}, Errorf(ErrLimit, s.Name, "has %d channels and patterns in %d bytes; the limit is %d in %d bytes",
			len(names), size, MaxNames, MaxNameBytes)
	}
	_, err := s.compilePatterns()
	return s, err
}

func (s Settings) compilePatterns() ([]*match.Pattern, error) {
	compiled := make([]*match.Pattern, len(s.Patterns))
	for i, text := range s.Patterns {
		var err error
		if compiled[i], err = match.Compile(text); err != nil {
			return nil, Errorf(ErrInvalid, s.Name, "cannot have the pattern %.80q: %v", text, err)
		}
	}
	return compiled, nil
}

func (s Settings) checkValues() error {
	switch {
	case s.Name == "":
		return fmt.Errorf("%w: it needs a name", ErrInvalid)
	case s.MaxBytes < 0:
		return Errorf(ErrInvalid, s.Name, "has a negative max_bytes, %d", s.MaxBytes)
	case s.MaxFailures < 0:
		return Errorf(ErrInvalid, s.Name, "has a negative max_failures, %d", s.MaxFailures)
	case s.AckTimeout < 0:
		return Errorf(ErrInvalid, s.Name, "has a negative ack_timeout, %v", s.AckTimeout)
	}
	return nil
}

func nameSet(names []string) []string {
	var set []string
	for _, name := range names {
		set = append(set, strings.Clone(name))
	}
	slices.Sort(set)
	return slices.Compact(set)
}

// Check returns [ErrInvalid] for an attachment that no durable could satisfy.
func (a Attachment) Check() error {
	if a.MaxInFlight < 0 {
		return Errorf(ErrInvalid, a.Settings.Name, "cannot have a negative max_in_flight, %d", a.MaxInFlight)
	}
	return a.Settings.checkValues()
}

// Window is the most messages that the consumer holds: what it asked for, up to
// [MaxInFlight], or [DefaultInFlight].
func (a Attachment) Window() int {
	return min(cmp.Or(a.MaxInFlight, DefaultInFlight), MaxInFlight)
}

// Agree returns [ErrConflict] unless all that is set in the attachment is the
// same in the durable's normalized settings. Channels and patterns are one
// setting: whoever gives either gives both.
func (a Attachment) Agree(have *Settings) error {
	want := &a.Settings
	conflict := func(field string, has, wanted any) error {
		return Errorf(ErrConflict, have.Name, "has %s %v, not %v; attach by name alone, or put the new settings first",
			field, has, wanted)
	}
	switch {
	case want.Subscribes() && !slices.Equal(nameSet(want.Channels), have.Channels):
		return conflict("channels", abridge(have.Channels), abridge(want.Channels))
	case want.Subscribes() && !slices.Equal(nameSet(want.Patterns), have.Patterns):
		return conflict("patterns", abridge(have.Patterns), abridge(want.Patterns))
	case want.MaxBytes != 0 && want.MaxBytes != have.MaxBytes:
		return conflict("max_bytes", have.MaxBytes, want.MaxBytes)
	case want.DropOldest && !have.DropOldest:
		return conflict("drop_oldest", false, true)
	case want.MaxFailures != 0 && want.MaxFailures != have.MaxFailures:
		return conflict("max_failures", have.MaxFailures, want.MaxFailures)
	case want.AckTimeout != 0 && want.AckTimeout != have.AckTimeout:
		return conflict("ack_timeout", have.AckTimeout, want.AckTimeout)
	}
	return nil
}

// abridge quotes names briefly enough for an error, which travels in a trailer.
func abridge(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return fmt.Sprintf("%.80q", names)
	}
	return fmt.Sprintf("%.80q and %d more", names[:shown], len(names)-shown)
}
