package hub

import (
	"encoding/binary"
	"errors"
	"unsafe"
)

// A Message is what a publisher sends.
//
// A function that takes messages borrows them: it changes nothing, and copies
// what it keeps, strings included. A caller may therefore point every field
// into a buffer that it reuses once the call returns.
type Message struct {
	Channel string
	Payload []byte
	Headers []Header
}

// A Header is one pair of a message's metadata.
type Header struct {
	Key, Value string
}

// Size is the number of bytes in the channel, payload and headers.
func (m *Message) Size() int {
	size := len(m.Channel) + len(m.Payload)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// AppendMessage appends m in its packed form: the channel, the payload, the
// number of headers, then each key and value. Numbers are unsigned varints, and
// each string follows its length. Stores keep this form on disk, so it is fixed.
func AppendMessage(dst []byte, m *Message) []byte {
	dst = appendField(dst, m.Channel)
	dst = appendField(dst, m.Payload)
	dst = binary.AppendUvarint(dst, uint64(len(m.Headers)))
	for _, h := range m.Headers {
		dst = appendField(appendField(dst, h.Key), h.Value)
	}
	return dst
}

// ErrMalformed reports bytes that [AppendMessage] did not write.
var ErrMalformed = errors.New("hub: malformed packed message")

// CutMessage reads the packed message at the start of src and returns the bytes
// after it. The message points into src, which must not change while it is used.
func CutMessage(src []byte) (m Message, rest []byte, err error) {
	r := unpacker{rest: src}
	m = r.message()
	if r.failed {
		return Message{}, nil, ErrMalformed
	}
	return m, r.rest, nil
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// An unpacker reads packed fields. Once one is malformed, all are empty.
type unpacker struct {
	rest   []byte
	failed bool
}

func (r *unpacker) message() (m Message) {
	m.Channel = r.text()
	m.Payload = r.bytes()
	if count := r.length(); count > 0 {
		m.Headers = make([]Header, count)
		for i := range m.Headers {
			m.Headers[i] = Header{Key: r.text(), Value: r.text()}
		}
	}
	return m
}

// length reads a number that cannot exceed the bytes that follow it.
func (r *unpacker) length() int {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 || value > uint64(len(r.rest)-n) {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return int(value)
}

func (r *unpacker) bytes() []byte {
	n := r.length()
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *unpacker) text() string {
	field := r.bytes()
	return unsafe.String(unsafe.SliceData(field), len(field))
}
