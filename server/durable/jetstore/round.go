package jetstore

// This file has the rules by which a head changes. They touch nothing but the
// round, which is thrown away if another node writes first.

import (
	"context"
	"slices"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

// rememberedReplacements is the length of [head.replaced].
const rememberedReplacements = 8

// failures gives each failure its number in the format.
var failures = [...]durable.Failure{durable.Nacked, durable.TimedOut, durable.StreamBroken}

// A round is one attempt to replace a queue's head.
type round struct {
	head
	base    view
	unread  []chunk // from the cursor on
	now     int64
	node    uint64
	journal *journal
	reader  *reader
}

func (r *round) after(wait time.Duration) int64 {
	return r.now + int64(min(wait, durable.LongestWait))
}

// attach adds a member, in place of any with the same name.
func (r *round) attach(id, name uint64) {
	m := member{id: id, node: r.node, name: name}
	if old := r.named(name); old != nil {
		r.replaced = append(r.replaced[max(0, len(r.replaced)+1-rememberedReplacements):], old.id)
		r.remove(old.id, durable.Broken)
	} else if len(r.members) > 0 {
		m.joins = r.after(durable.JoinDelay)
	}
	r.members = append(r.members, m)
}

// remove takes a member out, if it is there, and requeues what it holds.
func (r *round) remove(id uint64, how durable.Ending) {
	found := r.member(id)
	if found == nil {
		return
	}
	gone := *found
	r.members = slices.DeleteFunc(r.members, func(m member) bool { return m.id == id })
	if gone.joins <= r.now {
		// A newcomer may be this one's successor, and should not keep the queue waiting.
		for i := range r.members {
			r.members[i].joins = 0
		}
	}
	if how != durable.Detached || !gone.answered || gone.toldWith == 0 { // a clean detach reads to the end of its stream
		r.dropped += gone.toldDropped
	}

	var holding []*entry
	for i := range r.pending {
		if e := &r.pending[i]; e.holder == id {
			holding = append(holding, e)
		}
	}
	if durable.Release(r.base.settings, holding, how, gone.answered) {
		r.fail(holding[0], durable.StreamBroken, 0)
		return
	}
	for _, e := range holding {
		r.requeue(e, 0)
	}
}

// answer applies a member's ack or nack to each of the messages that is pending.
func (r *round) answer(id uint64, sequences []uint64, apply func(*entry)) {
	if m := r.member(id); m != nil {
		if m.answered = true; m.toldWith == 0 || slices.Contains(sequences, m.toldWith) {
			m.toldDropped, m.toldWith = 0, 0
		}
	}
	for _, sequence := range sequences {
		if e := r.find(sequence); e != nil {
			apply(e)
		}
	}
}

func (e *entry) move(to state) {
	e.state, e.holder, e.due = to, 0, 0
}

// requeue has a message delivered again after delay.
func (r *round) requeue(e *entry, delay time.Duration) {
	switch {
	case e.Evicted:
		e.move(settled)
		r.dropped++
	case delay > 0:
		e.move(delayed)
		e.due = r.after(delay)
	default:
		e.move(ready)
	}
}

// fail counts a failure, and either requeues the message or gives up on it.
func (r *round) fail(e *entry, why durable.Failure, delay time.Duration) {
	e.lastFailure = uint8(slices.Index(failures[:], why))
	if !e.Fail(r.base.settings, why) {
		r.requeue(e, delay)
	} else {
		e.move(dying)
	}
}

// timed yields the entries with a deadline for this node to keep. A held one is
// left to its holder's node, by whose clock it was set.
func (r *round) timed(yield func(*entry) bool) {
	var holder *member
	for i := range r.pending {
		e := &r.pending[i]
		if e.due == 0 {
			continue
		}
		if e.state == held && (holder == nil || holder.id != e.holder) {
			holder = r.member(e.holder)
		}
		if (e.state != held || holder != nil && holder.node == r.node) && !yield(e) {
			return
		}
	}
}

// expire readies the delayed messages that are due, and fails the held ones.
func (r *round) expire() {
	for e := range r.timed {
		switch {
		case e.due > r.now:
		case e.state == held:
			r.fail(e, durable.TimedOut, 0)
		default:
			r.requeue(e, 0)
		}
	}
}

// nextDue returns when another round is needed even if nothing happens, or zero.
func (r *round) nextDue() (next int64) {
	consider := func(due int64) {
		if next == 0 || due < next {
			next = due
		}
	}
	for e := range r.timed {
		consider(e.due)
	}
	for _, m := range r.members {
		if m.node == r.node && m.joins > r.now {
			consider(m.joins)
		}
	}
	return next
}

// message returns one that is in the queue.
func (r *round) message(ctx context.Context, sequence uint64) (*hub.Message, error) {
	for _, chunks := range [...][]chunk{r.base.begun, r.base.unread} {
		i := searchChunks(chunks, sequence/chunkMessages)
		if i == len(chunks) || chunks[i].sequence != sequence/chunkMessages {
			continue
		}
		msgs, err := r.reader.read(ctx, r.journal, chunks[i:])
		if err != nil {
			return nil, err
		}
		if index := int(sequence % chunkMessages); index < len(msgs) {
			return &msgs[index], nil
		}
	}
	return nil, errStale
}

// fresh returns the sequence at the cursor, where there must be a message.
func (r *round) fresh() uint64 {
	if first := r.unread[0].sequence; first != r.cursor.chunk {
		return first * chunkMessages
	}
	return r.cursor.chunk*chunkMessages + uint64(r.cursor.taken.messages)
}

// advance moves the cursor past some messages of the first unread chunk.
func (r *round) advance(by amount) {
	first := &r.unread[0]
	if first.sequence != r.cursor.chunk {
		r.cursor = cursor{chunk: first.sequence}
	}
	if r.cursor.taken = r.cursor.taken.plus(by); r.cursor.taken.messages >= first.content.messages {
		r.cursor, r.unread = cursor{chunk: first.sequence + 1}, r.unread[1:]
	}
}
