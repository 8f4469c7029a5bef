package wire

import (
	"errors"
	"slices"
	"sync"
	"unicode/utf8"

	"google.golang.org/grpc/mem"

	"github.com/pubsub/pubsub/hub"
)

const batchMessage = 1<<3 | bytesField

var (
	errPayloadAndText = errors.New("set payload or text, not both")
	errTextNotUTF8    = errors.New("text is not valid UTF-8; send bytes as payload")
)

// Content returns the payload of a PublishRequest, however it was given.
func Content(payload, text []byte) ([]byte, error) {
	switch {
	case len(text) == 0:
		return payload, nil
	case len(payload) > 0:
		return nil, errPayloadAndText
	case !utf8.Valid(text):
		return nil, errTextNotUTF8
	}
	return text, nil
}

// A Batch is a PublishStreamRequest, decoded in place. Names and headers are not
// checked for UTF-8, so that a bad one can fail its message alone.
type Batch struct {
	// MaxMessages is the most that a request may hold.
	MaxMessages int
	// MaxHeaders is the most that a message may have. One more is decoded, to
	// show the excess, and the rest are passed over.
	MaxHeaders int

	// Err says why the request as a whole could not be read.
	Err error
	// Messages are valid until Release.
	Messages []hub.Message
	// Faults are the messages whose content was not given properly.
	Faults []Fault

	space *batchSpace
}

// A Fault is what is wrong with the message at Index.
type Fault struct {
	Index int
	Err   error
}

// A batchSpace is pooled, so that a stream holds none while it waits.
type batchSpace struct {
	buffer   mem.Buffer
	messages []hub.Message
	headers  []hub.Header
}

var batchSpaces = sync.Pool{New: func() any { return new(batchSpace) }}

// UnmarshalWire implements [Unmarshaler].
func (b *Batch) UnmarshalWire(data mem.BufferSlice) error {
	space := batchSpaces.Get().(*batchSpace)
	b.space, space.buffer = space, data.MaterializeToBuffer(Pool{})
	f := fields{rest: space.buffer.ReadOnlyData()}
	for f.err == nil {
		if f.rest = b.readPlainMessages(f.rest); !f.next() {
			break
		}
		switch {
		case f.tag != batchMessage:
		case len(space.messages) == b.MaxMessages:
			f.err = tooManyError(b.MaxMessages)
		default:
			f.err = b.readMessage(f.bytes)
		}
	}
	b.Messages, b.Err = space.messages, f.err
	return nil
}

// readPlainMessages reads the leading messages that hold a channel, a payload and
// no more, and returns the rest (BenchmarkBatch).
func (b *Batch) readPlainMessages(encoded []byte) []byte {
	messages, at := b.space.messages, 0
	for len(messages) < b.MaxMessages && at < len(encoded) && tag(encoded[at]) == batchMessage {
		start, end := valueAt(encoded, at)
		if start == end || end > len(encoded) || tag(encoded[start]) != messageChannel {
			break
		}
		channel, channelEnd := valueAt(encoded, start)
		if channelEnd >= end || tag(encoded[channelEnd]) != messagePayload {
			break
		}
		payload, payloadEnd := valueAt(encoded, channelEnd)
		if payloadEnd != end {
			break
		}
		messages = append(messages, hub.Message{})
		m := &messages[len(messages)-1]
		m.Channel, m.Payload = view(encoded[channel:channelEnd]), encoded[payload:end:end]
		at = end
	}
	b.space.messages = messages
	return encoded[at:]
}

func (b *Batch) readMessage(encoded []byte) error {
	space := b.space
	space.messages = append(space.messages, hub.Message{})
	m := &space.messages[len(space.messages)-1]
	firstHeader := len(space.headers)
	var text []byte

	f := fields{rest: encoded}
	for f.next() {
		switch f.tag {
		case messageChannel:
			m.Channel = f.text()
		case messagePayload:
			m.Payload = f.bytes
		case messageText:
			text = f.bytes
		case messageHeader:
			header, err := readHeader(f.bytes)
			if err != nil {
				return err
			}
			// As in any map, a repeated key replaces the earlier one.
			if i := slices.IndexFunc(m.Headers, func(h hub.Header) bool { return h.Key == header.Key }); i >= 0 {
				m.Headers[i] = header
			} else if len(m.Headers) <= b.MaxHeaders {
				space.headers = append(space.headers, header)
				m.Headers = space.headers[firstHeader:]
			}
		}
	}
	if len(text) > 0 {
		var err error
		if m.Payload, err = Content(m.Payload, text); err != nil {
			b.Faults = append(b.Faults, Fault{Index: len(space.messages) - 1, Err: err})
		}
	}
	return f.err
}

// Release recycles the memory of Messages.
func (b *Batch) Release() {
	space := b.space
	b.space, b.Messages = nil, nil
	space.buffer.Free()
	*space = batchSpace{messages: space.messages[:0], headers: space.headers[:0]}
	batchSpaces.Put(space)
}
