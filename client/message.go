package client

import (
	"fmt"
	"unicode/utf8"

	"github.com/pubsub/pubsub/internal/wire"
)

// The server ends a whole stream for a request that is too large or is not valid
// protobuf, so the client checks that much. It leaves the other limits, which
// have flags, to the server.
const (
	maxNameBytes = 1024
	// maxPublishBytes is a request's 4 MiB, less a message's tag and length.
	maxPublishBytes = 4<<20 - 5
	// namesPerRequest is all that CountSubscribers takes, and under 1 MiB.
	namesPerRequest = 1000
)

// A Message is what is published and received.
type Message struct {
	Channel string
	// Pattern is the pattern that a received message matched, or empty if it came
	// by its channel. Publishing ignores it.
	Pattern string
	Payload []byte
	Headers map[string]string
}

// measure returns the encoded size of m, or why it cannot be sent.
func (m *Message) measure() (int, *Error) {
	if err := Channel(m.Channel).check(); err != nil {
		return 0, err
	}
	if len(m.Headers) > 0 {
		for key, value := range m.Headers {
			if !utf8.ValidString(key) || !utf8.ValidString(value) {
				return 0, errorf(ReasonInvalid, "header %.64q is not valid UTF-8", key)
			}
		}
	}
	size := wire.PublishSize(m.Channel, m.Payload, m.Headers)
	if size > maxPublishBytes {
		return 0, errorf(ReasonTooLarge, "the message is %d bytes; the limit of a request is 4 MiB", size)
	}
	return size, nil
}

// Topic returns the channel or pattern by which m was received.
func (m Message) Topic() Topic {
	if m.Pattern != "" {
		return Pattern(m.Pattern)
	}
	return Channel(m.Channel)
}

// A Topic is a channel or a pattern to subscribe to. Topics are comparable.
type Topic struct {
	name    string
	pattern bool
}

// Channel is the topic of one channel. No character in its name is special.
func Channel(name string) Topic { return Topic{name: name} }

// Pattern is the topic of every channel that matches a glob in Redis's syntax:
// `*`, `?`, `[a-z]`, `[^a]` and `\`.
func Pattern(glob string) Topic { return Topic{name: glob, pattern: true} }

// String describes the topic for people, shortening a long name.
func (t Topic) String() string { return fmt.Sprintf("%s %.64q", t.kind(), t.name) }

func (t Topic) kind() string {
	if t.pattern {
		return "pattern"
	}
	return "channel"
}

func (t Topic) check() *Error {
	switch {
	case t.name == "":
		return errorf(ReasonInvalid, "the %s is empty", t.kind())
	case len(t.name) > maxNameBytes:
		return errorf(ReasonTooLarge, "%v is %d bytes; the limit is %d", t, len(t.name), maxNameBytes)
	case !utf8.ValidString(t.name):
		return errorf(ReasonInvalid, "%v is not valid UTF-8", t)
	}
	return nil
}
