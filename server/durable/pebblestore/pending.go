package pebblestore

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// A state is where a message stands after its first delivery.
type state uint8

const (
	ready   state = iota // to be delivered again
	held                 // with a consumer
	delayed              // nacked, and waiting until it is due
	dying                // waiting for the committer to move it to the dead-letter queue
	settled              // gone from the queue
	states
)

// An entry tracks a message that has been delivered. Its content stays on disk.
type entry struct {
	sequence uint64
	chunk    uint64        // the number in the key of the chunk that has it
	due      time.Duration // when a held or delayed entry moves on; zero for never
	holder   *consumer
	told     int64 // the count of dropped messages that its holder was sent with it

	size  int32
	state state
	durable.History
}

// pending is a queue's delivered and unacknowledged messages.
type pending struct {
	entries   []entry // by sequence; settled ones linger until sweep
	count     [states]int
	evicted   int   // held entries that no longer count as backlog
	bytes     int64 // the size of the live entries
	readyFrom int   // no entry before this index is ready
	liveFrom  int   // no entry before this index is live
}

func (e *entry) live() bool {
	return e.state != settled && !e.Evicted
}

// len counts the live entries.
func (p *pending) len() int {
	return len(p.entries) - p.count[settled] - p.evicted
}

// add appends a ready entry. Like any *entry, the result is valid until the next
// add or sweep.
func (p *pending) add(e entry) *entry {
	p.entries = append(p.entries, e)
	p.count[ready]++
	p.bytes += int64(e.size)
	return &p.entries[len(p.entries)-1]
}

// index returns the position of the first entry at or after sequence.
func (p *pending) index(sequence uint64) int {
	// Recent entries are consecutive, so most acks need no search (BenchmarkReadAndAck).
	if last := len(p.entries) - 1; last >= 0 {
		if back := p.entries[last].sequence - sequence; back <= uint64(last) && p.entries[last-int(back)].sequence == sequence {
			return last - int(back)
		}
	}
	i, _ := slices.BinarySearchFunc(p.entries, sequence, func(e entry, sequence uint64) int {
		return cmp.Compare(e.sequence, sequence)
	})
	return i
}

// find returns the unsettled entry with that sequence, or nil.
func (p *pending) find(sequence uint64) *entry {
	if i := p.index(sequence); i < len(p.entries) && p.entries[i].sequence == sequence && p.entries[i].state != settled {
		return &p.entries[i]
	}
	return nil
}

// move changes an entry's state, taking it from the consumer that held it.
func (p *pending) move(e *entry, to state) {
	if e.holder != nil {
		e.holder.release(e)
	}
	p.count[e.state]--
	p.count[to]++
	e.state, e.due = to, 0
	switch {
	case to == ready:
		p.readyFrom = min(p.readyFrom, p.index(e.sequence))
	case to == settled && e.Evicted:
		p.evicted--
	case to == settled:
		p.bytes -= int64(e.size)
	}
}

// evict takes a held entry out of the backlog and leaves it with its consumer.
func (p *pending) evict(e *entry) {
	e.Evicted = true
	p.evicted++
	p.bytes -= int64(e.size)
}

// firstReady returns the oldest ready entry, or nil.
func (p *pending) firstReady() *entry {
	if p.count[ready] == 0 {
		p.readyFrom = len(p.entries)
		return nil
	}
	for p.entries[p.readyFrom].state != ready {
		p.readyFrom++
	}
	return &p.entries[p.readyFrom]
}

// oldest returns the oldest live entry, or nil.
func (p *pending) oldest() *entry {
	for ; p.liveFrom < len(p.entries); p.liveFrom++ {
		if e := &p.entries[p.liveFrom]; e.live() {
			return e
		}
	}
	return nil
}

// all yields the entries that are not settled, oldest first.
func (p *pending) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for i := range p.entries {
			if e := &p.entries[i]; e.state != settled && !yield(e) {
				return
			}
		}
	}
}

// live yields the entries that count as backlog, oldest first.
func (p *pending) live() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for e := range p.all() {
			if !e.Evicted && !yield(e) {
				return
			}
		}
	}
}

// A sparedChunk outlives its neighbours, because it has a live entry.
type sparedChunk struct {
	number uint64
	bytes  uint64 // at most
}

// chunksBefore lists, in order, the chunks below limit that have a live entry.
func (p *pending) chunksBefore(limit uint64) (chunks []sparedChunk) {
	for e := range p.live() {
		if e.chunk >= limit {
			break
		}
		if len(chunks) == 0 || chunks[len(chunks)-1].number != e.chunk {
			chunks = append(chunks, sparedChunk{e.chunk, max(chunkBytes, uint64(e.size))})
		}
	}
	return chunks
}

// sweep forgets the settled entries once they are the majority.
func (p *pending) sweep() {
	if 2*p.count[settled] > len(p.entries) {
		p.entries = slices.DeleteFunc(p.entries, func(e entry) bool { return e.state == settled })
		p.count[settled], p.readyFrom, p.liveFrom = 0, 0, 0
	}
}
