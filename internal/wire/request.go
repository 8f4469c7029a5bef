package wire

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ErrTooMany reports a request with more items than its limit.
var ErrTooMany = errors.New("the request holds too many items")

func tooManyError(limit int) error { return fmt.Errorf("%w: the limit is %d", ErrTooMany, limit) }

// A Request decodes any generated message from a client. It counts the items
// first, since a few megabytes of empty ones would take hundreds to decode.
type Request struct {
	// Message receives the request.
	Message proto.Message
	// MaxItems is the most that its lists and maps may hold together.
	MaxItems int

	// Err says why the request could not be read.
	Err error
}

// UnmarshalWire implements [Unmarshaler].
func (r *Request) UnmarshalWire(data mem.BufferSlice) error {
	buffer := data.MaterializeToBuffer(Pool{})
	defer buffer.Free()
	encoded := buffer.ReadOnlyData()
	// An item takes at least a byte.
	if len(encoded) > r.MaxItems && countItems(encoded, r.Message.ProtoReflect().Descriptor()) > r.MaxItems {
		r.Err = tooManyError(r.MaxItems)
	} else {
		r.Err = proto.Unmarshal(encoded, r.Message)
	}
	return nil
}

// countItems leaves it to the decoder to report malformed bytes.
func countItems(encoded []byte, message protoreflect.MessageDescriptor) (count int) {
	f := fields{rest: encoded}
	for f.next() {
		field := message.Fields().ByNumber(protoreflect.FieldNumber(f.tag >> 3))
		hasLength := f.tag&7 == bytesField
		switch {
		case field == nil:
			continue
		case hasLength && field.IsPacked():
			for _, b := range f.bytes {
				count += int(^b >> 7) // the last byte of a varint
			}
		case field.Cardinality() == protoreflect.Repeated:
			count++
		}
		if hasLength && field.Message() != nil {
			count += countItems(f.bytes, field.Message())
		}
	}
	return count
}
