package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// stallAfter is how long a reader may take nothing and still be waited for.
const stallAfter = 500 * time.Millisecond

// patience is how much longer the mailbox may be waited for. It is positive only
// if the mailbox is behind, still moving, and within its grace.
func (m *mailbox) patience(now time.Duration) time.Duration {
	if m.lag.Load() != lagBehind {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.patienceLocked(now)
}

func (m *mailbox) patienceLocked(now time.Duration) time.Duration {
	if m.lag.Load() != lagBehind {
		return 0
	}
	return min(stallAfter-m.stillFor(now), m.hub.options.SlowGrace-m.delays.spent(now))
}

// stillFor is how long the reader has taken nothing, through its own fault.
func (m *mailbox) stillFor(now time.Duration) time.Duration {
	if m.excused {
		return 0
	}
	return now - m.movedAt
}

// Moved tells that the reader has passed on part of what it took. One that is slow to
// get through a large take would otherwise count as stalled.
func (s *Subscriber) Moved() {
	m := &s.mailbox
	m.mu.Lock()
	defer m.mu.Unlock()
	m.movedAt = m.hub.now()
}

// Excuse is for a reader that must wait for something other than its client. Until
// done is called it does not count as stalled, so publishers wait for it within
// [Options.SlowGrace].
func (s *Subscriber) Excuse() (done func()) {
	m := &s.mailbox
	set := func(excused bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.excused, m.movedAt = excused, m.hub.now()
	}
	set(true)
	return func() { set(false) }
}

// awaitRoom waits, for at most limit, while the mailbox is worth waiting for.
func (m *mailbox) awaitRoom(ctx context.Context, limit time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.hub.now()
	if limit = min(limit, m.patienceLocked(now)); limit <= 0 {
		return
	}
	room := m.room
	m.delays.addWaiters(now, 1)
	m.mu.Unlock()

	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-room:
	case <-timer.C:
	case <-ctx.Done():
	}

	m.mu.Lock()
	m.delays.addWaiters(m.hub.now(), -1)
}

// laggard returns a mailbox that the publisher should wait for before it delivers
// the next count messages, or nil.
func (d *dispatch) laggard(count int) *mailbox {
	p := d.publisher
	if p.hub.behind.Load() == 0 {
		return nil
	}
	now := p.hub.now()
	if p.patience(now, 0) <= 0 {
		return nil
	}
	for _, a := range d.audiences {
		if m := a.everyone.laggard(now); m != nil {
			return m
		}
		for _, g := range a.allGroups() {
			hasRoom := func(m member) bool { return m.subscriber.mailbox.lag.Load() < lagBehind }
			if slices.ContainsFunc(g.members, hasRoom) || !d.goesTo(a, g, 0, count) {
				continue
			}
			if m := g.members.laggard(now); m != nil {
				return m
			}
		}
	}
	return nil
}

func (r roster) laggard(now time.Duration) *mailbox {
	for _, member := range r {
		if m := &member.subscriber.mailbox; m.patience(now) > 0 {
			return m
		}
	}
	return nil
}

// patience changes the number of the publisher's calls that are waiting, and
// returns how much longer they may.
func (p *Publisher) patience(now time.Duration, waiters int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delays.addWaiters(now, waiters)
	return p.hub.options.SlowGrace - p.delays.spent(now)
}

// Patience is how much longer the publisher may be made to wait in this minute.
func (p *Publisher) Patience() time.Duration { return max(0, p.patience(p.hub.now(), 0)) }

// Charge counts time that the publisher has waited elsewhere, as in another hub.
func (p *Publisher) Charge(waited time.Duration) {
	if waited > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.delays.charge(p.hub.now(), waited)
	}
}

func (p *Publisher) waitFor(ctx context.Context, m *mailbox) {
	start := p.hub.now()
	m.awaitRoom(ctx, p.patience(start, 1))
	end := p.hub.now()
	p.patience(end, -1)
	p.hub.paced.Add(int64(end - start))
}

// shed cuts subscribers until the hub is within its total: those that have
// stalled first, and then by the size of their backlog.
func (h *Hub) shed() {
	h.shedding.Lock()
	defer h.shedding.Unlock()
	limit := h.options.TotalBufferBytes
	if !h.overfull.Swap(false) || h.buffered.Load() <= limit {
		return
	}
	type candidate struct {
		subscriber       *Subscriber
		stalled, backlog int64
	}
	var candidates []candidate
	now := h.now()
	for _, s := range h.allSubscribers() {
		m := &s.mailbox
		m.mu.Lock()
		if c := (candidate{subscriber: s, backlog: int64(m.backlog) + m.lent}); c.backlog > 0 {
			if !m.idle && m.stillFor(now) > stallAfter {
				c.stalled = 1
			}
			candidates = append(candidates, c)
		}
		m.mu.Unlock()
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.stalled, a.stalled), cmp.Compare(b.backlog, a.backlog))
	})
	cause := fmt.Errorf("%w: it was furthest behind when all buffers together passed %d bytes", ErrSlowConsumer, limit)
	for _, c := range candidates {
		if h.buffered.Load() <= limit {
			return
		}
		c.subscriber.Close(cause)
	}
}
