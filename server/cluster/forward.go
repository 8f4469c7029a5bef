package cluster

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/pubsub/pubsub/hub"
)

// A Forward is a batch that has been delivered here, and whose counts from the
// other nodes are yet to be added.
type Forward struct {
	term      *Term
	publisher *hub.Publisher
	receivers []int32
	parts     []*part
}

// A part is what one node gets of a batch.
type part struct {
	peer    *peer // nil for this node, which gets the whole batch
	frame   frame
	indices []int // in the batch, of the frame's messages
	groups  map[*interest]int
	call    *call
}

var parts = sync.Pool{New: func() any { return new(part) }}

// Publish is [hub.Publisher.PublishBatch] for the whole cluster. It borrows messages
// only until it returns, but receivers are complete only after [Forward.Wait].
func (t *Term) Publish(ctx context.Context, publisher *hub.Publisher, lane Lane, messages []hub.Message, receivers []int32) (*Forward, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	f := &Forward{term: t, publisher: publisher, receivers: receivers}
	local := f.partFor(nil)
	patience := publisher.Patience()

	// Frames are written under the lock, so a change of routes that a peer sees
	// acknowledged has no frame from before it still to come.
	routes := &t.node.routes
	routes.mu.RLock()
	f.split(&routes.table, messages)
	for _, p := range f.parts[1:] {
		p.frame.lane, p.frame.patience, p.frame.count = lane, patience, len(p.indices)
		p.frame.learned = p.peer.learned.Load()
		p.call = p.peer.call(recordPublish, p.frame.head(), p.frame.messages)
	}
	if len(local.frame.shares.picks) > 0 {
		defer t.node.flights.begin()()
	}
	routes.mu.RUnlock()

	return f, publisher.PublishShares(ctx, messages, receivers, local.frame.shares.has)
}

func (f *Forward) partFor(to *peer) *part {
	for _, p := range f.parts {
		if p.peer == to {
			return p
		}
	}
	p := parts.Get().(*part)
	*p = part{peer: to, indices: p.indices[:0], frame: frame{messages: p.frame.messages[:0]}}
	f.parts = append(f.parts, p)
	return p
}

func (f *Forward) split(table *table, messages []hub.Message) {
	var routes []*route
	var wanting []*part
	var groups []*interest
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Channel != messages[i-1].Channel {
			routes, wanting, groups = table.match(m.Channel, routes[:0]), wanting[:0], groups[:0]
			for _, r := range routes {
				for _, h := range r.plain.holders {
					wanting = append(wanting, f.partFor(h.peer))
				}
				for _, group := range r.groups {
					groups = append(groups, group)
				}
			}
		}
		for _, p := range wanting {
			p.add(i, m)
		}
		for _, group := range groups {
			p := f.partFor(group.next())
			p.pick(p.add(i, m), group)
		}
	}
}

// add includes the batch's message i, once, and returns its index in the part.
func (p *part) add(i int, m *hub.Message) int {
	if p.peer == nil {
		return i
	}
	if n := len(p.indices); n == 0 || p.indices[n-1] != i {
		p.indices = append(p.indices, i)
		p.frame.add(m)
	}
	return len(p.indices) - 1
}

func (p *part) pick(message int, group *interest) {
	shares := &p.frame.shares
	index, known := p.groups[group]
	if !known {
		if p.groups == nil {
			p.groups = map[*interest]int{}
		}
		index = len(shares.groups)
		p.groups[group], shares.groups = index, append(shares.groups, group.topic)
	}
	shares.picks = append(shares.picks, pick{message, index})
}

// Remote reports whether Wait has other nodes to wait for.
func (f *Forward) Remote() bool { return len(f.parts) > 1 }

var errGroupLost = fmt.Errorf("%w: the node that had this message for a group was lost", ErrUnavailable)

// Wait adds the other nodes' counts; call it once. A node that is lost meanwhile
// counts nothing, since its streams have ended. But if it had a message on behalf of
// a whole group, then that message has failed.
func (f *Forward) Wait(ctx context.Context, fail func(i int, err error)) error {
	var waited time.Duration
	for _, p := range f.parts[1:] {
		reply, answered, err := p.call.wait(ctx)
		if err != nil {
			return err
		}
		if !answered {
			for _, pick := range p.frame.shares.picks {
				fail(p.indices[pick.message], errGroupLost)
			}
			continue
		}
		r := reader{rest: reply}
		waited = max(waited, time.Duration(r.number()))
		for _, i := range p.indices {
			f.receivers[i] += int32(r.upTo(math.MaxInt32))
		}
		if r.err != nil {
			f.term.end(r.err)
		}
	}
	f.publisher.Charge(waited)
	for _, p := range f.parts {
		parts.Put(p)
	}
	return f.term.Check()
}
