// Package wire reads and writes the busiest messages of pubsub.v1 directly,
// without the generated structs and their allocations. The bytes are ordinary
// protobuf: fuzz tests hold them equal to the generated code's.
package wire

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/pubsub/pubsub/internal/bufpool"
)

// A Marshaler gives its own encoding. gRPC takes over the buffers, and frees them
// once they are written, which may be after Send returns.
type Marshaler interface {
	MarshalWire() mem.BufferSlice
}

// An Unmarshaler decodes itself. The buffers are only borrowed. gRPC ends the
// call as INTERNAL on an error, so a request reports a client's mistakes in a
// field instead.
type Unmarshaler interface {
	UnmarshalWire(data mem.BufferSlice) error
}

// Codec is a gRPC codec that serves [Marshaler] and [Unmarshaler] values itself
// and passes any other message to the stock protobuf codec.
type Codec struct{}

var stock = encoding.GetCodecV2(proto.Name)

// Name implements [encoding.CodecV2].
func (Codec) Name() string { return proto.Name }

// Marshal implements [encoding.CodecV2].
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	if m, ok := v.(Marshaler); ok {
		return m.MarshalWire(), nil
	}
	return stock.Marshal(v)
}

// Unmarshal implements [encoding.CodecV2].
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	if u, ok := v.(Unmarshaler); ok {
		return u.UnmarshalWire(data)
	}
	return stock.Unmarshal(data, v)
}

// Pool offers [bufpool] to gRPC, whose own pool zeroes what it hands out and has
// no size between 32 KiB and 1 MiB.
type Pool struct{}

// Get implements [mem.BufferPool].
func (Pool) Get(length int) *[]byte { return bufpool.Get(length) }

// Put implements [mem.BufferPool].
func (Pool) Put(buffer *[]byte) { bufpool.Put(buffer) }

// Encoded is any message, already encoded in at least [bufpool.MinSize] bytes.
type Encoded struct {
	Bytes []byte
	// Sent is called when the transport is done with them.
	Sent func()
}

// MarshalWire implements [Marshaler].
func (e Encoded) MarshalWire() mem.BufferSlice { return mem.BufferSlice{onFree(e.Bytes, e.Sent)} }

// onFree returns a buffer that calls freed when gRPC is done with it. The data must
// have a capacity of [bufpool.MinSize]: gRPC keeps no track of a smaller buffer.
func onFree(data []byte, freed func()) mem.Buffer { return mem.NewBuffer(&data, freeFunc(freed)) }

// A freeFunc poses as the pool of one buffer.
type freeFunc func()

func (freeFunc) Get(length int) *[]byte { return bufpool.Get(length) }
func (f freeFunc) Put(*[]byte)          { f() }
