package cluster

import (
	"fmt"
	"slices"
	"sync"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/bufpool"
)

// A lane is one remote publisher's frames, waiting for this hub. It lasts while it
// has any. Its length is bounded at the other end, by what a publisher may have
// unanswered.
type lane struct {
	waiting []arrival
}

type arrival struct {
	frame  *frame
	record record
	land   func() // or nil; see flights
}

func (p *peer) enqueue(r record) error {
	f, err := readFrame(r.body)
	if err != nil {
		return err
	}
	a := arrival{frame: f, record: r}
	if len(f.shares.picks) > 0 {
		a.land = p.term.node.flights.begin()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.lanes[f.lane]
	if l == nil {
		l = &lane{}
		p.lanes[f.lane] = l
		p.term.tasks.Go(func() { p.drain(f.lane, l) })
	}
	l.waiting = append(l.waiting, a)
	return nil
}

func (p *peer) drain(id Lane, l *lane) {
	publisher := p.term.node.hub.NewPublisher()
	for {
		p.mu.Lock()
		arrivals := l.waiting
		if l.waiting = nil; len(arrivals) == 0 {
			delete(p.lanes, id)
			p.mu.Unlock()
			return
		}
		p.mu.Unlock()
		for _, a := range arrivals {
			if err := p.deliver(publisher, a); err != nil && p.ctx.Err() == nil {
				p.term.end(fmt.Errorf("node %s: %w", p.id, err))
			}
			if a.land != nil {
				a.land()
			}
			if a.record.buffer != nil {
				bufpool.Put(a.record.buffer)
			}
		}
	}
}

type deliverySpace struct {
	messages  []hub.Message
	receivers []int32
	reply     []byte
}

var deliverySpaces = sync.Pool{New: func() any { return new(deliverySpace) }}

// deliver publishes a frame here, and replies with the time that it was made to wait
// and each message's receivers.
func (p *peer) deliver(publisher *hub.Publisher, a arrival) (err error) {
	// A frame that was abandoned part-way must not be followed by the next.
	if err := p.ctx.Err(); err != nil {
		return err
	}
	space := deliverySpaces.Get().(*deliverySpace)
	defer deliverySpaces.Put(space)
	if space.messages, err = a.frame.unpack(space.messages[:0]); err != nil {
		return err
	}
	space.receivers = slices.Grow(space.receivers[:0], a.frame.count)[:a.frame.count]

	publisher.Charge(publisher.Patience() - a.frame.patience)
	patience := publisher.Patience()
	shares := func(i int, topic hub.Topic) bool {
		if topic.Group == "" {
			return p.term.node.routes.heldSince(topic, a.frame.learned)
		}
		return a.frame.shares.has(i, topic)
	}
	if err := publisher.PublishShares(p.ctx, space.messages, space.receivers, shares); err != nil {
		return err
	}
	space.reply = appendNumbers(space.reply[:0], int(max(0, patience-publisher.Patience())))
	for _, n := range space.receivers {
		space.reply = appendNumbers(space.reply, int(n))
	}
	p.write(recordReply, a.record.call, space.reply)
	return nil
}
