package hub

import (
	"context"
	"sync"
)

const (
	// maxRunBytes caps the messages that are delivered under one hold of the
	// locks, and so what a mailbox can gain between two chances to pace.
	maxRunBytes = 64 << 10
	// wakeEvery is how many runs of a long batch may pass before readers wake.
	wakeEvery = 8192
	// maxKeptSeen is the largest set of subscribers that a dispatch reuses. Clearing
	// a map takes as long as its largest size, which every later run would pay.
	maxKeptSeen = 1024
)

// A Publisher is one source of messages: the unit that is paced by subscribers,
// and that is spared once it has waited long enough. It is safe for concurrent use.
type Publisher struct {
	hub *Hub

	mu     sync.Mutex
	delays budget
}

// NewPublisher returns a publisher, which needs no closing.
func (h *Hub) NewPublisher() *Publisher { return &Publisher{hub: h} }

// Publish queues one message and returns the number of its receivers.
func (p *Publisher) Publish(ctx context.Context, m Message) (int, error) {
	var receivers [1]int32
	err := p.PublishBatch(ctx, []Message{m}, receivers[:])
	return int(receivers[0]), err
}

// PublishBatch queues messages in order, and sets receivers[i] to the number of
// subscriptions that messages[i] was queued for, a group counting once. It fails
// only if ctx ends while it waits for a subscriber; a prefix is published then.
func (p *Publisher) PublishBatch(ctx context.Context, messages []Message, receivers []int32) error {
	return p.PublishShares(ctx, messages, receivers, nil)
}

// PublishShares is PublishBatch for one hub among several: messages[i] goes to a
// topic's subscribers only if shares says so. For a topic with no group, one answer
// may stand for the next messages too. It runs under the hub's read locks, and a
// nil shares says yes.
func (p *Publisher) PublishShares(ctx context.Context, messages []Message, receivers []int32, shares func(i int, topic Topic) bool) error {
	d := dispatches.Get().(*dispatch)
	d.publisher, d.parcel.hub, d.shares, d.position = p, p.hub, shares, 0
	defer d.finish()

	receivers = receivers[:len(messages)]
	clear(receivers)
	for runs := 1; len(messages) > 0; runs++ {
		n, size := leadingRun(messages, p.hub.runBytes)
		n, laggard := d.publish(messages[:n], size, receivers[:n])
		if laggard != nil || runs%wakeEvery == 0 || p.hub.overfull.Load() {
			d.settle()
		}
		messages, receivers = messages[n:], receivers[n:]
		if laggard == nil {
			continue
		}
		p.waitFor(ctx, laggard)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// leadingRun measures the first messages that share a channel, which are looked
// up and encoded together.
func leadingRun(messages []Message, limit int) (n, size int) {
	n, size = 1, eventSize(&messages[0])
	for ; n < len(messages) && messages[n].Channel == messages[0].Channel; n++ {
		next := eventSize(&messages[n])
		if size+next > limit {
			break
		}
		size += next
	}
	return n, size
}

// A dispatch is the working state of one call to PublishBatch.
type dispatch struct {
	publisher *Publisher
	shares    func(int, Topic) bool
	position  int // in the batch, of the next message to deliver
	parcel    parcel
	audiences []*audience
	seen      map[*Subscriber]struct{}
	asleep    []*Subscriber
	cut       []*Subscriber
}

var dispatches = sync.Pool{New: func() any { return &dispatch{seen: map[*Subscriber]struct{}{}} }}

// publish delivers a run, or else returns how many of its messages it delivered
// and a mailbox to wait for before the rest.
func (d *dispatch) publish(run []Message, size int, receivers []int32) (int, *mailbox) {
	h, channel := d.publisher.hub, run[0].Channel
	d.audiences = d.audiences[:0]

	stripe := h.stripe(channel)
	stripe.mu.RLock()
	defer stripe.mu.RUnlock()
	if a, found := stripe.channels.Get(channel); found {
		d.audiences = append(d.audiences, a)
	}
	if h.patternCount.Load() > 0 {
		h.patternsMu.RLock()
		defer h.patternsMu.RUnlock()
		d.audiences = h.patterns.Match(channel, d.audiences)
	}

	// One subscriber may be in every audience. Small runs are spared the shared
	// counter: see BenchmarkParallelPublishers.
	if most := size * len(d.audiences); most >= shareBytes {
		defer h.admission.leave(h.admission.enter(most))
	}
	if laggard := d.laggard(len(run)); laggard != nil {
		return 0, laggard
	}
	if len(run) == 1 || !d.mustInterleave(len(run)) {
		d.deliver(run, size, receivers)
		return len(run), nil
	}
	for i := range run {
		// Many copies of one run can be more than a buffer holds.
		if laggard := d.laggard(1); laggard != nil {
			return i, laggard
		}
		d.deliver(run[i:i+1], eventSize(&run[i]), receivers[i:i+1])
	}
	return len(run), nil
}

// mustInterleave reports whether a run has to go message by message: because a
// subscriber matches twice, and must get both copies of one message before the
// next, or because a long pattern would swell the run's events.
func (d *dispatch) mustInterleave(length int) bool {
	for _, a := range d.audiences {
		if len(a.pattern())*length > 2*d.publisher.hub.runBytes {
			return true
		}
	}
	if len(d.audiences) < 2 {
		return false
	}
	subscriptions := 0
	see := func(members roster) {
		subscriptions += len(members)
		for _, m := range members {
			d.seen[m.subscriber] = struct{}{}
		}
	}
	for _, a := range d.audiences {
		see(a.everyone)
		for _, g := range a.allGroups() {
			see(g.members)
		}
	}
	subscribers := len(d.seen)
	if subscribers > maxKeptSeen {
		d.seen = map[*Subscriber]struct{}{}
	}
	clear(d.seen)
	return subscribers < subscriptions
}

func (d *dispatch) deliver(run []Message, size int, receivers []int32) {
	for _, a := range d.audiences {
		d.parcel.fill(a.pattern(), run, size)
		var count int32
		if d.shares == nil || d.shares(d.position, a.topic("")) {
			for _, m := range a.everyone {
				if d.deliverTo(m.subscriber) {
					count++
				}
			}
		}
		for i := range receivers {
			receivers[i] += count
		}
		if a.groups != nil {
			d.deliverToGroups(a, run, receivers)
		}
	}
	d.position += len(run)
}

// goesTo reports whether any of count messages, starting skip after the next, is
// for a group.
func (d *dispatch) goesTo(a *audience, g *group, skip, count int) bool {
	for i := range count {
		if d.shares == nil || d.shares(d.position+skip+i, a.topic(g.name)) {
			return true
		}
	}
	return false
}

func (d *dispatch) deliverToGroups(a *audience, run []Message, receivers []int32) {
	for i := range run {
		d.parcel.fill(a.pattern(), run[i:i+1], eventSize(&run[i]))
		for _, g := range a.groups.all {
			if !d.goesTo(a, g, i, 1) {
				continue
			}
			for s := g.next(); s != nil; s = g.next() {
				if d.deliverTo(s) {
					receivers[i]++
					break
				}
			}
		}
	}
}

func (d *dispatch) deliverTo(s *Subscriber) bool {
	switch s.mailbox.deliver(&d.parcel) {
	case queued:
		return true
	case queuedAsleep:
		d.asleep = append(d.asleep, s)
		return true
	case overflowed:
		d.cut = append(d.cut, s)
	case refused:
	}
	return false
}

// settle does what had to wait until no lock was held. Waking readers here, and
// not for each message, lets them send many events at a time.
func (d *dispatch) settle() {
	d.parcel.fill("", nil, 0)
	for _, s := range d.asleep {
		s.mailbox.wake()
	}
	for _, s := range d.cut {
		s.detach()
	}
	clear(d.asleep)
	clear(d.cut)
	d.asleep, d.cut = d.asleep[:0], d.cut[:0]
	if h := d.publisher.hub; h.overfull.Load() {
		h.shed()
	}
}

func (d *dispatch) finish() {
	d.settle()
	d.shares = nil
	dispatches.Put(d)
}
