package wire_test

import (
	"bytes"
	"maps"
	"slices"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

func seedWith(f *testing.F, messages ...proto.Message) {
	f.Helper()
	for _, m := range messages {
		encoded, err := proto.Marshal(m)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
}

// inTwoFrames splits a copy of data as the transport might.
func inTwoFrames(data []byte) mem.BufferSlice {
	data = bytes.Clone(data)
	return mem.BufferSlice{mem.SliceBuffer(data[:len(data)/2]), mem.SliceBuffer(data[len(data)/2:])}
}

func FuzzOutboxAgreesWithGeneratedCode(f *testing.F) {
	f.Add("news", []byte("hello"), "key", "value", uint8(3))
	f.Add("", []byte{}, "", "", uint8(1))
	f.Add("large", make([]byte, 300), "k", "", uint8(99))
	f.Fuzz(func(t *testing.T, channel string, payload []byte, key, value string, extra uint8) {
		if !utf8.ValidString(channel) || !utf8.ValidString(key) || !utf8.ValidString(value) {
			t.Skip("the client refuses these")
		}
		var outbox wire.Outbox
		for range 2 { // an outbox is reused
			var want, got pubsubv1.PublishStreamRequest
			for i := range int(extra) + 1 {
				m := &pubsubv1.PublishRequest{Channel: channel, Payload: payload}
				if i%2 == 1 {
					m.Headers = map[string]string{key: value, "other": key}
				}
				outbox.Add(wire.PublishSize(channel, payload, m.GetHeaders()), channel, payload, m.GetHeaders())
				want.Messages = append(want.Messages, m)
			}
			size := outbox.Size()
			encoded := outbox.Take().MarshalWire()
			if err := proto.Unmarshal(encoded.Materialize(), &got); err != nil || !proto.Equal(&got, &want) || size != encoded.Len() {
				t.Fatalf("got %v (%v) in %d bytes, said to be %d; want %v", &got, err, encoded.Len(), size, &want)
			}
			encoded.Free()
		}
	})
}

func FuzzOutcomesAgreeWithGeneratedCode(f *testing.F) {
	seedWith(f, &pubsubv1.PublishStreamResponse{
		Receivers: []int32{0, 1, 300, -1},
		Stored:    []int32{2, 0, 0, 200},
		Failures:  []*pubsubv1.PublishFailure{{Index: proto.Int32(0), Reason: pubsubv1.Reason_REASON_INVALID, Detail: "why"}},
	})
	f.Add([]byte{1 << 3, 5, 1 << 3, 6}) // not packed
	f.Fuzz(func(t *testing.T, data []byte) {
		var got wire.Outcomes
		var want pubsubv1.PublishStreamResponse
		err := got.UnmarshalWire(inTwoFrames(data))
		if proto.Unmarshal(data, &want) != nil {
			return
		}
		same := func(a, b *pubsubv1.PublishFailure) bool { return proto.Equal(a, b) }
		if err != nil || !slices.Equal(got.Receivers, want.GetReceivers()) || !slices.Equal(got.Stored, want.GetStored()) ||
			!slices.EqualFunc(got.Failures, want.GetFailures(), same) {
			t.Fatalf("got %v, %v; want %v", got, err, &want)
		}
	})
}

// An inboxItem is a decoded message or another event.
type inboxItem struct {
	delivery wire.Delivery
	event    *pubsubv1.Event
}

func readInbox(data []byte) ([]inboxItem, error) {
	var inbox wire.Inbox
	frames := inTwoFrames(data)
	if err := inbox.UnmarshalWire(frames); err != nil {
		return nil, err
	}
	for _, frame := range frames {
		clear(frame.ReadOnlyData()) // the transport reuses them
	}
	var items []inboxItem
	for _, part := range inbox.Parts {
		if part.Event != nil {
			items = append(items, inboxItem{event: part.Event})
		}
		for part.Deliveries.Len() > 0 {
			var item inboxItem
			if err := part.Deliveries.Next(&item.delivery); err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	return items, nil
}

func (item inboxItem) equals(event *pubsubv1.Event) bool {
	m := event.GetMessage()
	if m == nil {
		m = event.GetPmessage()
	}
	if m == nil {
		return proto.Equal(item.event, event)
	}
	d := item.delivery
	return item.event == nil && d.Channel == m.GetChannel() && d.Pattern == m.GetPattern() &&
		bytes.Equal(d.Payload, m.GetPayload()) && maps.Equal(d.Headers, m.GetHeaders())
}

func FuzzInboxAgreesWithGeneratedCode(f *testing.F) {
	message := &pubsubv1.Event{Kind: &pubsubv1.Event_Message{Message: &pubsubv1.Message{Channel: "a", Payload: make([]byte, 200)}}}
	seedWith(f, &pubsubv1.SubscribeResponse{}, &pubsubv1.SubscribeResponse{Events: []*pubsubv1.Event{
		{Kind: &pubsubv1.Event_Subscribe{Subscribe: &pubsubv1.ChannelCount{Channel: "a", Count: proto.Int32(1)}}},
		message,
		{Kind: &pubsubv1.Event_Pmessage{Pmessage: &pubsubv1.Message{Channel: "a", Pattern: "*", Headers: map[string]string{"k": "v"}}}},
		{},
		message,
	}})
	f.Add([]byte("\x0a\x0a\x0a\x03\x0a\x01a\x0a\x03\x12\x01b")) // one message in two pieces
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readInbox(data)
		var want pubsubv1.SubscribeResponse
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &want) != nil {
			return
		}
		if err != nil || !slices.EqualFunc(got, want.GetEvents(), inboxItem.equals) {
			t.Fatalf("got %v, %v; want %v", got, err, &want)
		}
	})
}
