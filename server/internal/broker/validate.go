package broker

import (
	"strings"
	"unicode/utf8"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
)

// MaxNameBytes is the longest name of a channel, pattern, group or durable.
const MaxNameBytes = 1024

// checkName validates a name; what says what it is.
func checkName(what, name string) *Error {
	switch {
	case name == "":
		return Errorf(Invalid, "the %s is empty", what)
	case len(name) > MaxNameBytes:
		return Errorf(TooLarge, "the %s has %d bytes; the limit is %d", what, len(name), MaxNameBytes)
	case !utf8.ValidString(name):
		return Errorf(Invalid, "the %s %q is not valid UTF-8", what, name)
	}
	return nil
}

// CheckLabel validates a short text that may be empty; what says what it is.
func CheckLabel(what, label string) *Error {
	if label == "" {
		return nil
	}
	return checkName(what, label)
}

// checkTopic refuses a topic that is not valid, or that the user may not have.
func checkTopic(user *auth.User, topic hub.Topic) *Error {
	if err := checkName(topic.Kind.String()+" name", topic.Name); err != nil {
		return err
	}
	if err := CheckLabel("group name", topic.Group); err != nil {
		return err
	}
	return requireTopic(user, topic)
}

// Shorten makes any bytes fit to be echoed as a name.
func Shorten(name string) string {
	name = strings.ToValidUTF8(name[:min(len(name), MaxNameBytes+1)], "\uFFFD")
	if len(name) <= MaxNameBytes {
		return name
	}
	return strings.ToValidUTF8(name[:64], "") + "…"
}

// CheckPayloadSize lets an adapter refuse a payload before it reads it.
func (b *Broker) CheckPayloadSize(size int) *Error {
	if limit := b.config.MaxPayloadBytes; size > limit {
		return Errorf(TooLarge, "the payload has %d bytes; the limit is %d", size, limit)
	}
	return nil
}

func (b *Broker) checkHeaders(headers []hub.Header) *Error {
	if limit := b.config.MaxHeaders; len(headers) > limit {
		return Errorf(TooLarge, "the message has too many headers; the limit is %d", limit)
	}
	size := 0
	for _, h := range headers {
		size += len(h.Key) + len(h.Value)
		if !utf8.ValidString(h.Key) || !utf8.ValidString(h.Value) {
			return Errorf(Invalid, "the header %q is not valid UTF-8", Shorten(h.Key))
		}
	}
	if limit := b.config.MaxHeaderBytes; size > limit {
		return Errorf(TooLarge, "the headers have %d bytes; the limit is %d", size, limit)
	}
	return nil
}
