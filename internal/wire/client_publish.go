package wire

import (
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/bufpool"
)

// MaxClientItems is the most messages or acks that the Go client puts in a request, and
// so the fewest that a server may allow.
const MaxClientItems = 8192

// An Outbox encodes one PublishStreamRequest after another, straight into pooled
// buffers. The zero value is empty.
type Outbox struct {
	buffer   *[]byte
	encoded  []byte // the used part of buffer
	lastSize int    // of the request before, which predicts this one's
}

// PublishSize is the size of the PublishRequest with these fields.
func PublishSize(channel string, payload []byte, headers map[string]string) int {
	size := fieldSize(len(channel)) + fieldSize(len(payload))
	if len(headers) > 0 { // even an empty range costs a call
		for key, value := range headers {
			size += fieldSize(fieldSize(len(key)) + fieldSize(len(value)))
		}
	}
	return size
}

// Add copies a message, whose [PublishSize] is size, into the request.
func (o *Outbox) Add(size int, channel string, payload []byte, headers map[string]string) {
	if needed := len(o.encoded) + fieldSize(size); needed > cap(o.encoded) {
		o.grow(needed)
	}
	dst := appendVarint(o.encoded, 1<<3|bytesField, uint64(size))
	dst = appendField(dst, messageChannel, channel)
	dst = appendField(dst, messagePayload, payload)
	if len(headers) > 0 {
		for key, value := range headers {
			dst = appendVarint(dst, messageHeader, uint64(fieldSize(len(key))+fieldSize(len(value))))
			dst = appendField(dst, entryKey, key)
			dst = appendField(dst, entryValue, value)
		}
	}
	o.encoded = dst
}

func (o *Outbox) grow(needed int) {
	larger := bufpool.Get(max(needed, 2*cap(o.encoded), o.lastSize))
	o.encoded = append((*larger)[:0], o.encoded...)
	if o.buffer != nil {
		bufpool.Put(o.buffer)
	}
	o.buffer = larger
}

// Size is the number of bytes in the request so far.
func (o *Outbox) Size() int { return len(o.encoded) }

// Take returns the request, which must hold a message and may be sent once, and
// starts the next.
func (o *Outbox) Take() Marshaler {
	buffer := o.buffer
	*buffer = o.encoded
	*o = Outbox{lastSize: len(o.encoded)}
	return takenRequest{buffer}
}

type takenRequest struct{ buffer *[]byte }

func (r takenRequest) MarshalWire() mem.BufferSlice {
	return mem.BufferSlice{mem.NewBuffer(r.buffer, Pool{})}
}

// Outcomes is a decoded PublishStreamResponse. It shares no memory with the one
// that was decoded into it before.
type Outcomes struct {
	Receivers []int32
	Stored    []int32
	Failures  []*pubsubv1.PublishFailure
}

// UnmarshalWire implements [Unmarshaler].
func (o *Outcomes) UnmarshalWire(data mem.BufferSlice) error {
	buffer := data.MaterializeToBuffer(Pool{})
	defer buffer.Free()

	*o = Outcomes{}
	f := fields{rest: buffer.ReadOnlyData()}
	for f.next() {
		switch f.tag {
		case 1<<3 | varintField, 1<<3 | bytesField:
			o.Receivers = f.appendCounts(o.Receivers)
		case 2<<3 | varintField, 2<<3 | bytesField:
			o.Stored = f.appendCounts(o.Stored)
		case 3<<3 | bytesField:
			failure := new(pubsubv1.PublishFailure)
			if err := proto.Unmarshal(f.bytes, failure); err != nil {
				return err
			}
			o.Failures = append(o.Failures, failure)
		}
	}
	return f.err
}

// appendCounts appends the values of a repeated int32 field, packed or not.
func (f *fields) appendCounts(counts []int32) []int32 {
	if f.tag&7 == varintField {
		return append(counts, int32(f.number))
	}
	counts = slices.Grow(counts, len(f.bytes))
	for packed := f.bytes; len(packed) > 0; {
		count, n := uint64(packed[0]), 1
		if count > 0x7f {
			if count, n = protowire.ConsumeVarint(packed); n < 0 {
				f.fail()
				break
			}
		}
		counts, packed = append(counts, int32(count)), packed[n:]
	}
	return counts
}
