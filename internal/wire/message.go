package wire

import (
	"unicode/utf8"

	"github.com/pubsub/pubsub/hub"
)

// The fields of Message. PublishRequest has the same, but for the pattern.
const (
	messageChannel = 1<<3 | bytesField
	messagePayload = 2<<3 | bytesField
	messageHeader  = 3<<3 | bytesField
	messageText    = 4<<3 | bytesField
	messagePattern = 5<<3 | bytesField

	entryKey   = 1<<3 | bytesField
	entryValue = 2<<3 | bytesField
)

// messageSize is the size of what appendMessage appends.
func messageSize(m *hub.Message, pattern string) int {
	size := fieldSize(len(m.Channel))
	if len(m.Payload) > 0 {
		size += fieldSize(len(m.Payload))
	}
	for _, h := range m.Headers {
		size += fieldSize(entrySize(h))
	}
	if pattern != "" {
		size += fieldSize(len(pattern))
	}
	return size
}

func entrySize(h hub.Header) int { return fieldSize(len(h.Key)) + fieldSize(len(h.Value)) }

// appendMessage appends the fields of a Message.
func appendMessage(dst []byte, m *hub.Message, pattern string, text bool) []byte {
	dst = appendField(dst, messageChannel, m.Channel)
	if len(m.Payload) > 0 {
		content := messagePayload
		if text && utf8.Valid(m.Payload) {
			content = messageText
		}
		dst = appendField(dst, content, m.Payload)
	}
	for _, h := range m.Headers {
		dst = appendVarint(dst, messageHeader, uint64(entrySize(h)))
		dst = appendField(appendField(dst, entryKey, h.Key), entryValue, h.Value)
	}
	if pattern != "" {
		dst = appendField(dst, messagePattern, pattern)
	}
	return dst
}

// readHeader decodes one entry of a headers map, in place.
func readHeader(entry []byte) (h hub.Header, err error) {
	f := fields{rest: entry}
	for f.next() {
		switch f.tag {
		case entryKey:
			h.Key = f.text()
		case entryValue:
			h.Value = f.text()
		}
	}
	return h, f.err
}
