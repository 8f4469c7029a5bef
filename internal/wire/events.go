package wire

import (
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/mem"

	"github.com/pubsub/pubsub/hub"
)

// The fields of SubscribeResponse, Event, ChannelCount and PatternCount.
const (
	responseEvent = 1<<3 | bytesField

	eventMessage      = 1<<3 | bytesField
	eventPmessage     = 2<<3 | bytesField
	eventSubscribe    = 3<<3 | bytesField
	eventUnsubscribe  = 4<<3 | bytesField
	eventPsubscribe   = 5<<3 | bytesField
	eventPunsubscribe = 6<<3 | bytesField

	countName  = 1<<3 | bytesField
	countValue = 2<<3 | varintField
)

// Events is the [hub.Encoder] of a Subscribe stream. Repeated fields concatenate,
// so any run of its events is a SubscribeResponse.
type Events struct {
	// Text puts a payload that is valid UTF-8 in Message.text.
	Text bool
}

// AppendMessages implements [hub.Encoder].
func (e Events) AppendMessages(dst []byte, pattern string, messages []hub.Message) []byte {
	kind := eventMessage
	if pattern != "" {
		kind = eventPmessage
	}
	for i := range messages {
		dst = appendEventHead(dst, kind, messageSize(&messages[i], pattern))
		dst = appendMessage(dst, &messages[i], pattern, e.Text)
	}
	return dst
}

var confirmationKinds = [...]map[bool]tag{
	hub.Channel: {true: eventSubscribe, false: eventUnsubscribe},
	hub.Pattern: {true: eventPsubscribe, false: eventPunsubscribe},
}

// AppendConfirmation implements [hub.Encoder].
func (Events) AppendConfirmation(dst []byte, c hub.Confirmation) []byte {
	size := fieldSize(len(c.Name)) + varintFieldSize(uint64(c.Count))
	dst = appendEventHead(dst, confirmationKinds[c.Kind][c.Subscribed], size)
	return appendVarint(appendField(dst, countName, c.Name), countValue, uint64(c.Count))
}

func appendEventHead(dst []byte, kind tag, size int) []byte {
	return appendVarint(appendVarint(dst, responseEvent, uint64(fieldSize(size))), kind, uint64(size))
}

// A Response is a SubscribeResponse made of chunks from a mailbox, which go to
// the transport uncopied. With no chunk it is a heartbeat. Send it once.
type Response struct {
	Chunks []*hub.Chunk
	// Unsent includes the chunks' bytes for as long as the transport holds them.
	Unsent *atomic.Int64
	// Moved, if set, is called each time that the transport has got through a chunk.
	Moved func()
}

// MarshalWire implements [Marshaler].
func (r *Response) MarshalWire() (buffers mem.BufferSlice) {
	buffers = slices.Grow(buffers, len(r.Chunks))
	for _, chunk := range r.Chunks {
		size := int64(len(chunk.Bytes()))
		r.Unsent.Add(size)
		buffers = append(buffers, onFree(chunk.Bytes(), func() {
			chunk.Release()
			r.Unsent.Add(-size)
			if r.Moved != nil {
				r.Moved()
			}
		}))
	}
	return buffers
}
