package client

import (
	"sync"

	"github.com/pubsub/pubsub/internal/wire"
)

// maxDeskBytes is well above what a window holds. It is reached when an ack timeout
// keeps sending messages again to a handler that is stuck.
const maxDeskBytes = 64 << 20

// A desk holds the messages that wait for a handler, and the answers that wait to
// be sent.
type desk struct {
	answered signal

	mu      sync.Mutex
	arrived sync.Cond // for workers
	room    sync.Cond // for the receiver
	waiting []wire.Items
	size    int
	answers answers
	closed  bool
}

type answers struct{ acks, nacks []uint64 }

func newDesk() *desk {
	d := &desk{answered: newSignal()}
	d.arrived.L, d.room.L = &d.mu, &d.mu
	return d
}

// close ends every wait, and discards the messages but not the answers.
func (d *desk) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed, d.waiting = true, nil
	d.arrived.Broadcast()
	d.room.Broadcast()
}

func (d *desk) add(items wire.Items) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.size > maxDeskBytes && !d.closed {
		d.room.Wait()
	}
	if d.closed {
		return
	}
	d.waiting = append(d.waiting, items)
	d.size += entryOverhead + items.Size()
	for range items.Len() {
		d.arrived.Signal()
	}
}

// take waits for the next message. It returns false once the desk is closed.
func (d *desk) take(m *Message) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.waiting) == 0 {
		if d.closed {
			return false, nil
		}
		d.arrived.Wait()
	}
	items := &d.waiting[0]
	if err := items.Next((*wire.Delivery)(m)); err != nil {
		return false, errorf(ReasonUnspecified, "a message from the server is %v", err)
	}
	if items.Len() == 0 {
		d.size -= entryOverhead + items.Size()
		*items, d.waiting = wire.Items{}, d.waiting[1:]
		d.room.Signal()
	}
	return true, nil
}

func (d *desk) answer(sequence uint64, handled bool) {
	d.mu.Lock()
	list := &d.answers.nacks
	if handled {
		list = &d.answers.acks
	}
	*list = append(*list, sequence)
	first := len(*list) == 1
	d.mu.Unlock()
	if first {
		d.answered.raise()
	}
}

// swapAnswers returns the answers so far, and gathers the next in the memory of spent.
func (d *desk) swapAnswers(spent answers) answers {
	d.mu.Lock()
	defer d.mu.Unlock()
	gathered := d.answers
	d.answers = answers{spent.acks[:0], spent.nacks[:0]}
	return gathered
}
