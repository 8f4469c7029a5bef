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

	// Sequence and Attempt are set by [Client.Consume] alone, and publishing ignores
	// them. Sequence grows within a durable, and is the same on a redelivery.
	Sequence uint64
	// Attempt is 1 on the first delivery. It may count too few after a server restart.
	Attempt int
}

// measure returns the encoded size of m, or why it cannot be sent.
func (m *Message) measure() (int, *Error) {
	if err := checkName("channel", m.Channel); err != nil {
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

// Topic returns the channel or pattern by which m was received, without its group.
func (m Message) Topic() Topic {
	if m.Pattern != "" {
		return Pattern(m.Pattern)
	}
	return Channel(m.Channel)
}

// A Topic is a channel or a pattern to subscribe to. Topics are comparable.
type Topic struct {
	route
	group string
}

// A route is what a subscription holds once, whatever the group.
type route struct {
	name    string
	pattern bool
}

// Channel is the topic of one channel. No character in its name is special.
func Channel(name string) Topic { return Topic{route: route{name: name}} }

// Pattern is the topic of every channel that matches a glob in Redis's syntax:
// `*`, `?`, `[a-z]`, `[^a]` and `\`.
func Pattern(glob string) Topic { return Topic{route: route{name: glob, pattern: true}} }

// InGroup returns the topic in a queue group, or in none if group is empty. Each
// message goes to one of the subscriptions that hold the topic in that group.
//
// A subscription holds a channel or pattern in one group at a time, and removing
// it takes no account of the group.
func (t Topic) InGroup(group string) Topic {
	t.group = group
	return t
}

// Name returns the channel's name or the pattern's glob.
func (t Topic) Name() string { return t.name }

// IsPattern reports whether the topic is a pattern.
func (t Topic) IsPattern() bool { return t.pattern }

// Group returns the topic's queue group, if it has one.
func (t Topic) Group() string { return t.group }

// String describes the topic for people, shortening a long name.
func (t Topic) String() string {
	if t.group != "" {
		return fmt.Sprintf("%s %.64q in group %.64q", t.kind(), t.name, t.group)
	}
	return fmt.Sprintf("%s %.64q", t.kind(), t.name)
}

func (r route) kind() string {
	if r.pattern {
		return "pattern"
	}
	return "channel"
}

func (t Topic) check() *Error {
	err := checkName(t.kind(), t.name)
	if err == nil && t.group != "" {
		err = checkName("group", t.group)
	}
	return err
}

func checkName(kind, name string) *Error {
	switch {
	case name == "":
		return errorf(ReasonInvalid, "the %s is empty", kind)
	case len(name) > maxNameBytes:
		return errorf(ReasonTooLarge, "%s %.64q is %d bytes; the limit is %d", kind, name, len(name), maxNameBytes)
	case !utf8.ValidString(name):
		return errorf(ReasonInvalid, "%s %.64q is not valid UTF-8", kind, name)
	}
	return nil
}
