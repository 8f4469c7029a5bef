package jetstore

import (
	"cmp"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/pubsub/pubsub/server/durable"
)

// maxHeadBytes is far more than the largest head takes before compression.
const maxHeadBytes = 64 << 20

// A head is all that changes as a queue is consumed. One that has been written
// is never changed: a [round] works on a copy.
type head struct {
	cursor   cursor
	dropped  int64    // lost to DropOldest, and not yet reported
	members  []member // the consumers on all nodes
	replaced []uint64 // the last few members that were, so that they learn why they ended
	pending  []entry  // delivered and unacknowledged, by sequence
}

// A cursor points at the first message that was never delivered.
type cursor struct {
	chunk uint64 // no earlier chunk has such a message
	taken amount // from that chunk
}

// A member is a consumer as every node sees it.
type member struct {
	id, node    uint64
	name        uint64 // a hash, or zero for none
	joins       int64  // it takes nothing before this time
	toldDropped int64  // reported, and perhaps not seen
	toldWith    uint64 // the message whose answer shows that it was; zero if any does
	answered    bool   // it has acked or nacked
}

// A state is where a message stands after its first delivery.
type state uint8

const (
	ready   state = iota // to be delivered again
	held                 // with a member
	delayed              // nacked, and waiting until it is due
	dying                // on its way to the dead-letter queue
	settled              // gone, and left out when the round ends
)

// An entry tracks a message that has been delivered.
type entry struct {
	sequence uint64
	size     int64
	standing
}

// A standing is the part of an entry that its neighbours usually share.
type standing struct {
	holder      uint64
	due         int64 // when a held or delayed entry moves on, in Unix nanoseconds; zero for never
	state       state
	lastFailure uint8 // an index into failures
	durable.History
}

func (e *entry) live() bool {
	return e.state != settled && !e.Evicted
}

func (h *head) clone() head {
	return head{h.cursor, h.dropped, slices.Clone(h.members), slices.Clone(h.replaced), slices.Clone(h.pending)}
}

func (h *head) equal(other *head) bool {
	return h.cursor == other.cursor && h.dropped == other.dropped && slices.Equal(h.members, other.members) &&
		slices.Equal(h.replaced, other.replaced) && slices.Equal(h.pending, other.pending)
}

// member returns the member with that id, or nil.
func (h *head) member(id uint64) *member {
	if i := slices.IndexFunc(h.members, func(m member) bool { return m.id == id }); i >= 0 {
		return &h.members[i]
	}
	return nil
}

// named returns the member with that name, or nil.
func (h *head) named(name uint64) *member {
	if i := slices.IndexFunc(h.members, func(m member) bool { return m.name == name }); i >= 0 && name != 0 {
		return &h.members[i]
	}
	return nil
}

// search returns the index of the first entry at or after sequence.
func (h *head) search(sequence uint64) int {
	i, _ := slices.BinarySearchFunc(h.pending, sequence, func(e entry, sequence uint64) int {
		return cmp.Compare(e.sequence, sequence)
	})
	return i
}

// find returns the unsettled entry with that sequence, or nil.
func (h *head) find(sequence uint64) *entry {
	if i := h.search(sequence); i < len(h.pending) && h.pending[i].sequence == sequence && h.pending[i].state != settled {
		return &h.pending[i]
	}
	return nil
}

// delivered sums the entries that count as backlog.
func (h *head) delivered() (sum amount) {
	for i := range h.pending {
		if e := &h.pending[i]; e.live() {
			sum = sum.plus(amount{1, e.size})
		}
	}
	return sum
}

// encode returns, as a Snappy block, these unsigned varints: the cursor, dropped,
// and then the members, replaced and pending, each list after its length. A member's
// fields are in the order of their declarations. An entry is the step from the sequence
// before it, its size, and either 0 for the same standing or 1 and a new one.
func (h *head) encode() []byte {
	packed := durable.AppendNumbers(make([]byte, 0, 128+4*len(h.pending)), h.cursor.chunk,
		uint64(h.cursor.taken.messages), uint64(h.cursor.taken.bytes), uint64(h.dropped), uint64(len(h.members)))
	for _, m := range h.members {
		packed = durable.AppendNumbers(packed, m.id, m.node, m.name, uint64(m.joins), uint64(m.toldDropped), m.toldWith, durable.Bit(m.answered))
	}
	packed = durable.AppendNumbers(durable.AppendNumbers(packed, uint64(len(h.replaced))), h.replaced...)
	packed = durable.AppendNumbers(packed, uint64(len(h.pending)))
	var previous entry
	for _, e := range h.pending {
		differs := e.standing != previous.standing
		if packed = durable.AppendNumbers(packed, e.sequence-previous.sequence, uint64(e.size), durable.Bit(differs)); differs {
			packed = durable.AppendNumbers(packed, e.holder, uint64(e.due), uint64(e.Attempts), uint64(e.Failures),
				uint64(e.state), uint64(e.lastFailure), durable.Bit(e.Alone), durable.Bit(e.Evicted))
		}
		previous = e
	}
	return s2.EncodeSnappy(nil, packed)
}

func decodeHead(value []byte) (*head, error) {
	if size, err := s2.DecodedLen(value); err != nil || size > maxHeadBytes {
		return nil, errDamaged
	}
	packed, err := s2.Decode(nil, value)
	r := durable.Fields{Rest: packed, Failed: err != nil}
	h := &head{cursor: cursor{r.Number(), amount{int64(r.Number()), int64(r.Number())}}, dropped: int64(r.Number())}
	for range r.Count() {
		h.members = append(h.members, member{r.Number(), r.Number(), r.Number(), int64(r.Number()), int64(r.Number()), r.Number(), r.Number() != 0})
	}
	for range r.Count() {
		h.replaced = append(h.replaced, r.Number())
	}
	h.pending = make([]entry, r.Count())
	var e entry
	for i := range h.pending {
		if e.sequence, e.size = e.sequence+r.Number(), int64(r.Number()); r.Number() != 0 {
			e.holder, e.due, e.Attempts, e.Failures = r.Number(), int64(r.Number()), int32(r.Number()), int32(r.Number())
			e.state, e.lastFailure, e.Alone, e.Evicted = state(r.Number()), uint8(r.Number()), r.Number() != 0, r.Number() != 0
		}
		h.pending[i] = e
		r.Failed = r.Failed || e.state >= settled || int(e.lastFailure) >= len(failures)
	}
	if r.Failed || len(r.Rest) > 0 || uint64(h.cursor.taken.messages) > chunkMessages {
		return nil, errDamaged
	}
	return h, nil
}
