package wire_test

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

var plainDelivery = &pubsubv1.Delivery{Sequence: 1 << 40, Attempt: 2, Message: &pubsubv1.Message{Channel: "a", Payload: make([]byte, 128)}}

func FuzzShipmentAgreesWithGeneratedCode(f *testing.F) {
	seedWith(f, &pubsubv1.ConsumeResponse{}, &pubsubv1.ConsumeResponse{
		Attached: &pubsubv1.DurableStatus{Durable: &pubsubv1.Durable{Name: "jobs"}},
		Dropped:  300,
		Deliveries: []*pubsubv1.Delivery{
			plainDelivery, {}, {Attempt: -1, Message: &pubsubv1.Message{Headers: map[string]string{"k": "v"}}},
		},
	})
	f.Add([]byte("\x12\x0a\x1a\x03\x0a\x01a\x1a\x03\x12\x01b")) // one message in two pieces
	f.Fuzz(func(t *testing.T, data []byte) {
		var shipment wire.Shipment
		var got []wire.Delivery
		frames := inTwoFrames(data)
		err := shipment.UnmarshalWire(frames)
		for _, frame := range frames {
			clear(frame.ReadOnlyData()) // the transport reuses them
		}
		for err == nil && shipment.Items.Len() > 0 {
			got = append(got, wire.Delivery{})
			err = shipment.Items.Next(&got[len(got)-1])
		}
		var want pubsubv1.ConsumeResponse
		if proto.Unmarshal(data, &want) != nil {
			return
		}
		same := func(a wire.Delivery, b *pubsubv1.Delivery) bool {
			m := b.GetMessage()
			return a.Sequence == b.GetSequence() && a.Attempt == int(b.GetAttempt()) && a.Channel == m.GetChannel() &&
				bytes.Equal(a.Payload, m.GetPayload()) && maps.Equal(a.Headers, m.GetHeaders())
		}
		if err != nil || shipment.Dropped != want.GetDropped() || !proto.Equal(shipment.Attached, want.GetAttached()) ||
			!slices.EqualFunc(got, want.GetDeliveries(), same) {
			t.Fatalf("got %v and %v, %v; want %v", shipment, got, err, &want)
		}
	})
}

func TestDecodingADeliveryAllocatesNothing(t *testing.T) {
	encoded, err := proto.Marshal(&pubsubv1.ConsumeResponse{Deliveries: slices.Repeat([]*pubsubv1.Delivery{plainDelivery}, 101)})
	var shipment wire.Shipment
	if err != nil || shipment.UnmarshalWire(inTwoFrames(encoded)) != nil {
		t.Fatal("the response does not decode", err)
	}
	var m wire.Delivery
	if allocations := testing.AllocsPerRun(100, func() { err = shipment.Items.Next(&m) }); allocations > 0 || err != nil {
		t.Errorf("%v allocations, %v", allocations, err)
	}
}
