package wire

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

const consumeAttached = 1<<3 | bytesField

// A Shipment is a ConsumeResponse whose deliveries have yet to be decoded.
type Shipment struct {
	Attached *pubsubv1.DurableStatus
	Dropped  int64
	Items    Items

	joiner joiner
}

// UnmarshalWire implements [Unmarshaler]. It copies the response into one
// allocation that is never reused, and that every delivery points into.
func (s *Shipment) UnmarshalWire(data mem.BufferSlice) error {
	f := fields{rest: s.joiner.join(data)}
	s.Attached, s.Dropped, s.Items = nil, 0, Items{encoded: f.rest}
	for f.next() {
		switch f.tag {
		case consumeDelivery:
			s.Items.count++
		case consumeDropped:
			s.Dropped = int64(f.number)
		case consumeAttached:
			if s.Attached == nil {
				s.Attached = new(pubsubv1.DurableStatus)
			}
			if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(f.bytes, s.Attached); err != nil {
				return err
			}
		}
	}
	return f.err
}

// Items are the deliveries of a [Shipment].
type Items struct {
	encoded []byte // the whole response
	at      int
	count   int
}

// Len is the number of deliveries left.
func (it *Items) Len() int { return it.count }

// Size is the number of bytes that the deliveries hold on to.
func (it *Items) Size() int { return len(it.encoded) }

// Next decodes the next delivery into m, and allocates only for headers. Len must not be 0.
func (it *Items) Next(m *Delivery) error {
	response := fields{rest: it.encoded[it.at:]}
	for response.next() {
		if response.tag == consumeDelivery {
			break
		}
	}
	it.at, it.count = len(it.encoded)-len(response.rest), it.count-1

	*m = Delivery{}
	f := fields{rest: response.bytes}
	for f.next() {
		switch f.tag {
		case deliverySequence:
			m.Sequence = f.number
		case deliveryAttempt:
			m.Attempt = int(int32(f.number))
		case deliveryMessage:
			if err := m.readRest(f.bytes); err != nil {
				return err
			}
		}
	}
	return f.err
}
