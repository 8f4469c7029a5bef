package wire

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed reports bytes that are not protobuf.
var ErrMalformed = errors.New("not a valid protobuf message")

// A tag is a field's number and wire type. Switching on it skips a known field
// that has the wrong type, as the generated code does.
type tag uint64

// Tags are written number<<3 | type.
const (
	varintField tag = tag(protowire.VarintType)
	bytesField  tag = tag(protowire.BytesType)
)

// fields walks the fields of one encoded message.
type fields struct {
	rest []byte
	err  error

	tag    tag
	bytes  []byte // the value, if it has a length
	number uint64 // the value, if it is a varint
}

// next moves to the next field. It returns false at the end, or with err set.
func (f *fields) next() bool {
	b := f.rest
	if len(b) == 0 {
		return false
	}
	// Nearly every field has a one-byte tag and a length of one or two bytes.
	if len(b) > 2 && b[0]&0x87 == byte(bytesField) && b[0] > 7 {
		start, length := 2, int(b[1])
		if length > 0x7f {
			start, length = 3, length&0x7f|int(b[2])<<7
		}
		if end := start + length; length < 1<<14 && end <= len(b) {
			f.tag, f.bytes, f.rest = tag(b[0]), b[start:end:end], b[end:]
			return true
		}
	}
	return f.nextOfAnyKind()
}

func (f *fields) nextOfAnyKind() bool {
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n < 0 || !number.IsValid() {
		return f.fail()
	}
	value := f.rest[n:]
	switch kind {
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(value)
		f.bytes = f.bytes[:len(f.bytes):len(f.bytes)]
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(value)
	default:
		n = protowire.ConsumeFieldValue(number, kind, value)
	}
	if n < 0 {
		return f.fail()
	}
	f.tag, f.rest = tag(protowire.EncodeTag(number, kind)), value[n:]
	return true
}

func (f *fields) fail() bool {
	f.rest, f.err = nil, ErrMalformed
	return false
}

// valueAt finds the value of the field that starts at b[at], given that it has a
// one-byte tag and a length. If it is malformed, end is past b. Unlike [fields] it
// is inlined and keeps its state in registers (BenchmarkBatch, BenchmarkInbox).
func valueAt(b []byte, at int) (start, end int) {
	length := 0
	for shift := 0; shift < 28 && at+1 < len(b); shift += 7 {
		at++
		length |= int(b[at]&0x7f) << (shift & 31)
		if b[at] < 0x80 {
			return at + 1, at + 1 + length
		}
	}
	return 0, len(b) + 1
}

func (f *fields) text() string { return view(f.bytes) }

// view returns a string that lives only as long as b's buffer.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// fieldSize is the size of a field with a one-byte tag and length bytes of value.
func fieldSize(length int) int { return varintFieldSize(uint64(length)) + length }

// varintFieldSize is the size of what appendVarint appends.
func varintFieldSize(number uint64) int {
	size := 2
	for ; number > 0x7f; number >>= 7 { // predicted, where protowire's arithmetic is waited for
		size++
	}
	return size
}

// appendVarint appends a one-byte tag and a number: a value, or the length of
// the value that follows.
func appendVarint(dst []byte, t tag, number uint64) []byte {
	return binary.AppendUvarint(append(dst, byte(t)), number) // which, unlike protowire's, is inlined
}

// appendField appends a string or bytes field with a one-byte tag.
func appendField[T string | []byte](dst []byte, t tag, value T) []byte {
	return append(appendVarint(dst, t, uint64(len(value))), value...)
}
