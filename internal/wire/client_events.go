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

	joiner joiner
}

// A joiner copies borrowed buffers into one new allocation.
type joiner struct{ pieces [][]byte }

func (j *joiner) join(data mem.BufferSlice) []byte {
	for _, piece := range data {
		j.pieces = append(j.pieces, piece.ReadOnlyData())
	}
	// Unlike make, Join does not zero what it is about to overwrite.
	joined := bytes.Join(j.pieces, nil)
	clear(j.pieces)
	j.pieces = j.pieces[:0]
	return joined
}

// An InboxPart is either consecutive messages or one event of another kind.
type InboxPart struct {
	Deliveries Deliveries
	Event      *pubsubv1.Event
}

// UnmarshalWire implements [Unmarshaler]. It copies the response into one
// allocation that is never reused, and that every delivery points into.
func (in *Inbox) UnmarshalWire(data mem.BufferSlice) error {
	f := fields{rest: in.joiner.join(data)}
	clear(in.Parts)
	in.Parts = in.Parts[:0]

	for len(f.rest) > 0 {
		var run Deliveries
		if run, f.rest = cutDeliveries(f.rest); run.count > 0 {
			in.Parts = append(in.Parts, InboxPart{Deliveries: run})
		}
		if f.next() && f.tag == responseEvent {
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
func cutDeliveries(b []byte) (run Deliveries, rest []byte) {
	at := 0
	for at < len(b) && tag(b[at]) == responseEvent {
		start, end := valueAt(b, at)
		if start == end || end > len(b) {
			break
		}
		kind := tag(b[start])
		if _, kindEnd := valueAt(b, start); kindEnd != end || kind != eventMessage && kind != eventPmessage {
			break
		}
		at = end
		run.count++
	}
	run.encoded = b[:at]
	return run, b[at:]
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

// A Delivery is a `message` or, if it has a pattern, a `pmessage`; or, if it has
// a sequence, a message from a durable.
type Delivery struct {
	Channel string
	Pattern string
	Payload []byte
	Headers map[string]string

	Sequence uint64
	Attempt  int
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
	at, end := valueAt(d.encoded, 0)
	b := d.encoded[:end]
	at, _ = valueAt(b, at)
	d.encoded, d.count = d.encoded[end:], d.count-1

	*m = Delivery{}
	for at < len(b) {
		start, end := valueAt(b, at)
		if end > len(b) || !m.set(tag(b[at]), b[start:end:end]) {
			return m.readRest(b[at:])
		}
		at = end
	}
	return nil
}

// set stores the value of a field, if it is one of those that need no decoding.
func (m *Delivery) set(t tag, value []byte) bool {
	switch t {
	case messageChannel:
		m.Channel = view(value)
	case messagePayload:
		m.Payload = value
	case messagePattern:
		m.Pattern = view(value)
	default:
		return false
	}
	return true
}

// readRest decodes fields of any kind.
func (m *Delivery) readRest(encoded []byte) error {
	f := fields{rest: encoded}
	for f.next() {
		if m.set(f.tag, f.bytes) || f.tag != messageHeader {
			continue
		}
		header, err := readHeader(f.bytes)
		if err != nil {
			return err
		}
		if m.Headers == nil {
			m.Headers = make(map[string]string)
		}
		m.Headers[header.Key] = header.Value
	}
	return f.err
}
