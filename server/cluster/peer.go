package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
)

// A peer is another node, for as long as both are members.
type peer struct {
	term *Term
	id   string
	link *link

	ctx     context.Context // ends when either is removed
	remove  context.CancelFunc
	greeted chan struct{}
	greet   func()

	learned atomic.Uint64 // the last of its announcements that the table has

	records assembler // belongs to receive

	mu       sync.Mutex
	lastCall uint64
	calls    map[uint64]*call
	lanes    map[Lane]*lane
}

func newPeer(t *Term, id string) *peer {
	p := &peer{
		term: t, id: id, link: newLink(t.id, t.member, id), greeted: make(chan struct{}),
		calls: map[uint64]*call{}, lanes: map[Lane]*lane{},
	}
	p.greet = sync.OnceFunc(func() { close(p.greeted) })
	p.ctx, p.remove = context.WithCancel(t.ctx)
	t.tasks.Go(func() {
		if err := p.link.run(p.ctx); err != nil {
			t.end(fmt.Errorf("node %s: %w", id, err))
		}
	})
	return p
}

func (p *peer) write(kind recordKind, call uint64, body ...[]byte) {
	p.link.write(append([][]byte{recordHeader(kind, call, body)}, body...)...)
}

// A call is a record that awaits its reply.
type call struct {
	peer  *peer
	reply chan []byte
}

func (p *peer) call(kind recordKind, body ...[]byte) *call {
	c := &call{peer: p, reply: make(chan []byte, 1)}
	p.mu.Lock()
	p.lastCall++
	number := p.lastCall
	p.calls[number] = c
	p.mu.Unlock()
	p.write(kind, number, body...)
	return c
}

// wait returns the reply, or else reports that the peer went without giving one.
func (c *call) wait(ctx context.Context) (reply []byte, answered bool, err error) {
	select {
	case reply = <-c.reply:
		return reply, true, nil
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	case <-c.peer.ctx.Done():
	}
	select {
	case reply = <-c.reply:
		return reply, true, nil
	default:
		return nil, false, nil
	}
}

// receive handles the records that a packet completes.
func (p *peer) receive(packet []byte) error {
	return p.records.feed(p.link.receive(packet), p.handle)
}

func (p *peer) handle(r record) error {
	switch r.kind {
	case recordInterest:
		return p.term.node.routes.learn(p, r.call, r.body)
	case recordGreeting:
		p.learned.Store(r.call)
		p.greet()
	case recordSync:
		p.write(recordReply, r.call)
	case recordRefresh:
		p.term.tasks.Go(func() {
			var failure []byte
			if err := p.term.node.config.Refresh(p.ctx); err != nil {
				failure = []byte(err.Error())
			}
			p.write(recordReply, r.call, failure)
		})
	case recordPublish:
		return p.enqueue(r)
	case recordReply:
		p.mu.Lock()
		c := p.calls[r.call]
		delete(p.calls, r.call)
		p.mu.Unlock()
		if c == nil {
			return errMalformed
		}
		c.reply <- r.body
	default:
		return errMalformed
	}
	return nil
}
