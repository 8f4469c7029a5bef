package wire

import (
	"sync/atomic"

	"google.golang.org/grpc/mem"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/bufpool"
)

// The fields of ConsumeResponse and Delivery.
const (
	consumeDelivery = 2<<3 | bytesField
	consumeDropped  = 3<<3 | varintField

	deliverySequence = 1<<3 | varintField
	deliveryAttempt  = 2<<3 | varintField
	deliveryMessage  = 3<<3 | bytesField
)

// A ConsumeResponse is encoded as it is filled. Send it once.
type ConsumeResponse struct {
	buffer *[]byte
	unsent *atomic.Int64
}

// DeliverySize is at least what [ConsumeResponse.Add] takes for m.
func DeliverySize(m *hub.Message) int { return messageSize(m, "") + 32 }

// NewConsumeResponse returns a response with room for size bytes of deliveries. unsent
// includes its bytes for as long as the transport holds them.
func NewConsumeResponse(size int, dropped int64, unsent *atomic.Int64) *ConsumeResponse {
	buffer := bufpool.Get(size + varintFieldSize(uint64(dropped)))
	if *buffer = (*buffer)[:0]; dropped != 0 {
		*buffer = appendVarint(*buffer, consumeDropped, uint64(dropped))
	}
	return &ConsumeResponse{buffer: buffer, unsent: unsent}
}

// Add appends one delivery; text is as in [Events].
func (r *ConsumeResponse) Add(sequence uint64, attempt int, m *hub.Message, text bool) {
	size := messageSize(m, "")
	dst := appendVarint(*r.buffer, consumeDelivery,
		uint64(varintFieldSize(sequence)+varintFieldSize(uint64(attempt))+fieldSize(size)))
	dst = appendVarint(dst, deliverySequence, sequence)
	dst = appendVarint(dst, deliveryAttempt, uint64(attempt))
	*r.buffer = appendMessage(appendVarint(dst, deliveryMessage, uint64(size)), m, "", text)
}

// MarshalWire implements [Marshaler].
func (r *ConsumeResponse) MarshalWire() mem.BufferSlice {
	size := int64(len(*r.buffer))
	r.unsent.Add(size)
	return mem.BufferSlice{onFree(*r.buffer, func() {
		bufpool.Put(r.buffer)
		r.unsent.Add(-size)
	})}
}
