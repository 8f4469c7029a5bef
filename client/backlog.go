package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/internal/wire"
)

const (
	// readAhead is how far the stream is read ahead of the loop. It is small so
	// that the server feels a slow loop, and paces the publishers.
	readAhead = 256 << 10
	// maxBacklog bounds reading on to reach a confirmation. It is twice what a
	// server holds for a subscriber by default.
	maxBacklog = 64 << 20
	// entryOverhead is charged for each entry, so that tiny ones are bounded too.
	entryOverhead = 128
)

// An entry of a backlog is messages, a gap, or the end of a topic.
type entry struct {
	messages wire.Deliveries
	gap      error
	// left was unsubscribed from here: its messages in earlier entries are unwanted.
	left route
}

func (e *entry) size() int { return entryOverhead + e.messages.Size() + len(e.left.name) }

// A backlog carries what a subscription has received to the loop that reads it.
type backlog struct {
	arrived signal // for the loop
	taken   signal // for the receiver
	// filtering spares the loop a lock for each message (BenchmarkThroughput). It
	// is set while unwanted or stale is.
	filtering atomic.Bool

	mu       sync.Mutex
	entries  []entry
	size     int
	count    int           // messages in entries
	reading  bool          // the loop may have messages left of the entry that it took
	stale    bool          // those messages are discarded
	unwanted map[route]int // counts the entries that say so
	broken   bool          // gaps wait until the subscription is whole again
	ended    bool
	err      error // follows the entries once ended
}

func newBacklog() *backlog {
	return &backlog{arrived: newSignal(), taken: newSignal(), unwanted: make(map[route]int)}
}

// update changes the backlog under its lock, and wakes the loop.
func (b *backlog) update(change func()) {
	b.mu.Lock()
	if !b.ended {
		change()
	}
	if b.size > maxBacklog {
		b.discard()
		b.pushGap(errorf(ReasonSlowConsumer, "over %d MiB of unread messages were in the way of a confirmation", maxBacklog>>20))
	}
	b.updateFiltering()
	b.mu.Unlock()
	b.arrived.raise()
}

func (b *backlog) updateFiltering() { b.filtering.Store(b.stale || len(b.unwanted) > 0) }

func (b *backlog) push(e entry) {
	b.entries = append(b.entries, e)
	b.size += e.size()
	b.count += e.messages.Len()
}

func (b *backlog) endsInGap() bool {
	return len(b.entries) > 0 && b.entries[len(b.entries)-1].gap != nil
}

func (b *backlog) pushGap(cause error) {
	if !b.endsInGap() {
		b.push(entry{gap: fmt.Errorf("%w: %w", ErrGap, cause)})
	}
}

func (b *backlog) discard() {
	b.entries, b.size, b.count, b.stale = nil, 0, 0, true
	clear(b.unwanted)
}

func (b *backlog) add(messages wire.Deliveries) {
	b.update(func() { b.push(entry{messages: messages}) })
}

// forget withdraws the topic's messages that have been added so far.
func (b *backlog) forget(topic route) {
	b.update(func() {
		if b.count > 0 || b.reading {
			b.unwanted[topic]++
			b.push(entry{left: topic})
		}
	})
}

// interrupt adds a gap, which the loop does not see until resume.
func (b *backlog) interrupt(cause error) {
	b.update(func() {
		b.broken = true
		b.pushGap(cause)
	})
}

func (b *backlog) resume() { b.update(func() { b.broken = false }) }

// end has err follow what has been added.
func (b *backlog) end(err error) {
	b.update(func() {
		if b.broken && b.endsInGap() { // it would claim a recovery
			b.entries = b.entries[:len(b.entries)-1]
		}
		b.ended, b.broken, b.err = true, false, err
	})
}

// close discards everything, and ends the loop with no error.
func (b *backlog) close() {
	b.mu.Lock()
	b.discard()
	b.ended, b.err = true, nil
	b.updateFiltering()
	b.mu.Unlock()
	b.arrived.raise()
}

func (b *backlog) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size >= readAhead
}

func (b *backlog) waiting() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.count
}

// wants reports whether a message of the entry last taken should be delivered.
func (b *backlog) wants(topic route) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.stale && b.unwanted[topic] == 0
}

// take waits for the next messages or gap. Failing that it returns false, with
// the error, if any, that ends the loop.
func (b *backlog) take(ctx context.Context) (entry, bool, error) {
	for {
		b.mu.Lock()
		wasFull := b.size >= readAhead
		e, ok := b.pop()
		ended, err := b.ended, b.err
		b.reading, b.stale = e.messages.Len() > 0, false
		b.updateFiltering()
		b.mu.Unlock()
		if wasFull {
			b.taken.raise()
		}
		switch {
		case ok:
			return e, true, nil
		case ended:
			return entry{}, false, err
		}
		if err := await(ctx, b.arrived); err != nil {
			return entry{}, false, err
		}
	}
}

func (b *backlog) pop() (entry, bool) {
	for len(b.entries) > 0 && (b.entries[0].gap == nil || !b.broken) {
		e := b.entries[0]
		b.entries[0] = entry{}
		if len(b.entries) == 1 {
			b.entries = b.entries[:0] // a loop that keeps up reuses one slot
		} else {
			b.entries = b.entries[1:]
		}
		b.size -= e.size()
		b.count -= e.messages.Len()
		if e.left == (route{}) {
			return e, true
		}
		if b.unwanted[e.left]--; b.unwanted[e.left] == 0 {
			delete(b.unwanted, e.left)
		}
	}
	return entry{}, false
}
