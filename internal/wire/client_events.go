package wire

import (
	"bytes"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// An Inbox is a SubscribeResponse, split so that a client can act on
// confirmations at once and decode each message only when it is wanted.
type Inbox struct {
	// Parts are in the order of the response. The next response reuses the slice,
	// but not what it points to.
	Parts []InboxPart

	pieces [][]byte
}

// An InboxPart is either consecutive messages or one event of another kind.
type InboxPart struct {
	Deliveries Deliveries
	Event      *pubsubv1.Event
}

// UnmarshalWire implements [Unmarshaler]. It copies the response into one
// allocation that is never reused, and that every delivery points into.
func (in *Inbox) UnmarshalWire(data mem.BufferSlice) error {
	for _, piece := range data {
		in.pieces = append(in.pieces, piece.ReadOnlyData())
	}
	// Unlike make, Join does not zero what it is about to overwrite.
	f := fields{rest: bytes.Join(in.pieces, nil)}
	clear(in.pieces)
	clear(in.Parts)
	in.pieces, in.Parts = in.pieces[:0], in.Parts[:0]

	for len(f.rest) > 0 {
		var run Deliveries
		if run, f.rest = cutDeliveries(f.rest); run.count > 0 {
			in.Parts = append(in.Parts, InboxPart{Deliveries: run})
		}
		if f.next() && f.tag == 1<<3|bytesField {
			part, err := decodeInboxPart(f.bytes)
			if err != nil {
				return err
			}
			in.Parts = append(in.Parts, part)
		}
	}
	return f.err
}

// cutDeliveries splits off the leading events that hold one message and no more.
func cutDeliveries(response []byte) (run Deliveries, rest []byte) {
	rest = response
	for f := (fields{rest: response}); f.next() && f.tag == 1<<3|bytesField; rest = f.rest {
		event := fields{rest: f.bytes}
		if !event.next() || len(event.rest) > 0 || event.tag != 1<<3|bytesField && event.tag != 2<<3|bytesField {
			break
		}
		run.count++
	}
	run.encoded = response[:len(response)-len(rest)]
	return run, rest
}

// decodeInboxPart leaves a rare event to the generated code. That includes a
// message with other fields beside it, which is put back into the usual form.
func decodeInboxPart(encoded []byte) (InboxPart, error) {
	event := new(pubsubv1.Event)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, event); err != nil {
		return InboxPart{}, err
	}
	if event.GetMessage() == nil && event.GetPmessage() == nil {
		return InboxPart{Event: event}, nil
	}
	usual, err := proto.Marshal(&pubsubv1.SubscribeResponse{Events: []*pubsubv1.Event{event}})
	return InboxPart{Deliveries: Deliveries{encoded: usual, count: 1}}, err
}

// A Delivery is a `message` or, if it has a pattern, a `pmessage`.
type Delivery struct {
	Channel string
	Pattern string
	Payload []byte
	Headers map[string]string
}

// Deliveries are messages that have yet to be decoded.
type Deliveries struct {
	encoded []byte
	count   int
}

// Len is the number of messages left.
func (d *Deliveries) Len() int { return d.count }

// Size is the number of bytes left.
func (d *Deliveries) Size() int { return len(d.encoded) }

// Next decodes the next message into m. Len must not be 0.
func (d *Deliveries) Next(m *Delivery) error {
	// cutDeliveries has checked the two outer layers: the event, then its kind.
	f := fields{rest: d.encoded}
	f.next()
	d.encoded, d.count = f.rest, d.count-1
	f.rest = f.bytes
	f.next()
	f.rest = f.bytes

	*m = Delivery{}
	for f.next() {
		switch f.tag {
		case 1<<3 | bytesField:
			m.Channel = f.text()
		case 2<<3 | bytesField:
			m.Payload = f.bytes
		case 3<<3 | bytesField:
			if err := m.addHeader(f.bytes); err != nil {
				return err
			}
		case 5<<3 | bytesField:
			m.Pattern = f.text()
		}
	}
	return f.err
}

func (m *Delivery) addHeader(entry []byte) error {
	var key, value string
	f := fields{rest: entry}
	for f.next() {
		switch f.tag {
		case 1<<3 | bytesField:
			key = f.text()
		case 2<<3 | bytesField:
			value = f.text()
		}
	}
	if m.Headers == nil {
		m.Headers = make(map[string]string)
	}
	m.Headers[key] = value
	return f.err
}
