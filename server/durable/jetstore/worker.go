package jetstore

// This file plays a queue's rounds. Each applies all that has come up on this node
// since the last, so one write serves any number of acks and deliveries.

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/server/durable"
)

// turnTimeout is how long a node waits for the write of another to show.
const turnTimeout = 25 * time.Millisecond

// A change is something to be done to a head.
type change struct {
	apply func(*round) // perhaps several times, each to a new round
	done  chan struct{}
	err   error
	from  *consumer // if it is an ack or a nack
}

// submit has apply run in the next round. The caller holds the store's mutex.
func (q *queue) submit(apply func(*round)) *change {
	c := &change{apply: apply, done: make(chan struct{})}
	if q.store.stopped {
		c.err = errClosed
		close(c.done)
		return c
	}
	q.changes = append(q.changes, c)
	q.kick()
	return c
}

func (c *change) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// kick has another round played. The caller holds the store's mutex.
func (q *queue) kick() {
	if q.again = true; !q.working && !q.store.stopped {
		q.working = true
		q.store.workers.Go(q.work)
	}
}

func (q *queue) work() {
	s := q.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for q.again {
		changes := q.changes
		q.again, q.changes, q.answers = false, nil, 0
		s.mu.Unlock()
		err := unavailable(s.running, q.settle(changes))
		s.mu.Lock()
		if err != nil {
			// What the head says that they hold is no longer known.
			q.dismiss(err)
			s.options.Logger.Warn("could not save the state of a durable's consumers", "error", err)
		}
		for _, c := range changes {
			if c.err = err; err != nil && c.from != nil {
				c.from.unsaved = err
			}
			close(c.done)
		}
	}
	if len(q.consumers) == 0 || len(q.unread) == 0 {
		q.reader = nil
	}
	q.working = false
}

// settle plays rounds until one is not overtaken by another node's. Left alone, a
// busy node would win every time, so the loser knocks and the winner gives way.
func (q *queue) settle(changes []*change) error {
	s := q.store
	ctx, cancel := context.WithTimeout(s.running, patience)
	defer cancel()
	for {
		err := q.play(ctx, changes)
		if !errors.Is(err, errStale) || ctx.Err() != nil {
			return err
		}
		_ = s.journal.js.Conn().Publish(s.knockSubject, []byte(numberKey(s.node)+" "+q.key)) // only a hint
		q.awaitMove()
	}
}

func (q *queue) awaitMove() {
	select {
	case <-q.moved:
	case <-time.After(turnTimeout):
	}
}

// An order is a call of Next, as one round sees it.
type order struct {
	consumer *consumer
	lastCall bool
	taken    durable.Deliveries
}

func (q *queue) play(ctx context.Context, changes []*change) error {
	s := q.store
	r, orders := q.begin(changes)
	if r == nil {
		return nil
	}
	r.expire()
	records, err := q.buryDying(ctx, r)
	if err == nil {
		err = r.shed(ctx)
	}
	for i := 0; i < len(orders) && err == nil; i++ {
		orders[i].taken, err = r.take(ctx, orders[i].consumer.id, orders[i].consumer.window)
	}
	if err != nil {
		return err
	}
	r.pending = slices.DeleteFunc(r.pending, func(e entry) bool { return e.state == settled })
	if r.equal(r.base.head) {
		q.finish(r, r.base.revision, orders)
		return nil
	}

	header := replacing(r.base.revision)
	header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	revision, err := s.journal.write(ctx, append(records, record{kind: headKind, key: q.key, value: r.encode(), header: header})...)
	if err != nil {
		return err
	}
	if len(records) > 0 {
		_ = s.await(ctx, revision) // so that the next round knows how full the dead-letter queue is
	}
	if knocked := q.finish(r, revision, orders); knocked {
		q.awaitMove()
	}
	return nil
}

// begin returns a round with the changes applied, or nil if the durable is deleted.
func (q *queue) begin(changes []*change) (*round, []order) {
	s := q.store
	s.mu.Lock()
	base, consumers := q.view, map[uint64]bool{}
	var orders []order
	for _, c := range q.consumers {
		if consumers[c.id] = true; c.waiting {
			orders = append(orders, order{consumer: c, lastCall: c.lastCall})
		}
	}
	// A consumer that has ended since the changes were collected is in the next round's.
	complete := len(q.changes) == 0
	q.forgetMoves()
	s.mu.Unlock()
	if base.settings == nil {
		return nil, nil
	}

	r := &round{
		head: base.head.clone(), base: base, unread: base.unread,
		now: time.Now().UnixNano(), node: s.node, journal: s.journal, reader: &q.reader,
	}
	for _, c := range changes {
		c.apply(r)
	}
	for _, m := range slices.Clone(r.members) {
		if complete && m.node == s.node && !consumers[m.id] {
			r.remove(m.id, durable.Dismissed)
		}
	}
	rand.Shuffle(len(orders), func(i, j int) { orders[i], orders[j] = orders[j], orders[i] }) // so that they share a trickle
	return r, orders
}

func (q *queue) forgetMoves() {
	select {
	case <-q.moved:
	default:
	}
}

func isDying(e entry) bool { return e.state == dying }

// buryDying returns the dead letters that must be written together with the head.
func (q *queue) buryDying(ctx context.Context, r *round) ([]record, error) {
	if !slices.ContainsFunc(r.pending, isDying) {
		return nil, nil
	}
	s := q.store
	dead, err := s.deadLetterQueue(ctx, r.base.settings)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	room := dead.view
	s.mu.Unlock()
	letters, err := r.bury(ctx, &room)
	if err != nil || len(letters.value) == 0 {
		return nil, err
	}
	letters.kind, letters.key = chunkKind, dead.key
	return []record{letters}, nil
}

// finish acts on a round that has taken effect, and reports whether to give way.
func (q *queue) finish(r *round, revision uint64, orders []order) (knocked bool) {
	s, next, written := q.store, r.nextDue(), r.head
	s.mu.Lock()
	defer s.mu.Unlock()
	q.setHead(&written, revision, s.node)
	for _, o := range orders {
		if c := o.consumer; c.err == nil && (o.lastCall || len(o.taken.Items) > 0 || o.taken.Dropped > 0) {
			c.waiting, c.lastCall = false, false
			c.taken <- o.taken
		}
	}
	q.again = q.again || slices.ContainsFunc(r.pending, isDying)
	if q.timer != nil {
		q.timer.Stop()
	}
	if next != 0 && len(q.consumers) > 0 {
		q.timer = time.AfterFunc(time.Until(time.Unix(0, next)), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			q.wake()
		})
	}
	q.forgetMoves()
	knocked, q.knocked = q.knocked && q.revision == revision, false
	return knocked
}
