package jetstore

// This file keeps a node's lease, and takes back what nodes without one held.

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/server/durable"
)

const (
	renewInterval = time.Second
	leaseTTL      = 3 * time.Second
)

func (s *Store) writeLease(ctx context.Context) (sequence uint64, err error) {
	return s.journal.write(ctx, record{kind: leaseKind, key: numberKey(s.node), header: nats.Header{
		jetstream.MsgTTLHeader: {leaseTTL.String()}, jetstream.MsgRollup: {jetstream.MsgRollupSubject},
	}})
}

// catchUp returns once this node has applied all that was written before the call.
// It finds the end by writing there: a deposed leader could answer a mere question.
func (s *Store) catchUp(ctx context.Context) error {
	sequence, err := s.writeLease(ctx)
	if err != nil {
		return err
	}
	return s.await(ctx, sequence)
}

// renew keeps the lease. If it cannot, or this node has long seen not even that,
// it ends the consumers, which would otherwise wait in silence.
func (s *Store) renew() {
	_, err := s.writeLease(s.running)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unseenLeases++; err == nil && s.unseenLeases > int(patience/renewInterval) {
		err, s.unseenLeases = s.behind(), 0
	}
	if err != nil && s.running.Err() == nil {
		s.options.Logger.Warn("cannot reach the durables in JetStream", "stream", s.journal.name, "error", err)
		s.dismissAll(unavailable(s.running, err))
	}
}

func (s *Store) dismissAll(err error) {
	for _, q := range s.queues {
		q.dismiss(err)
	}
}

// reap removes the members of nodes that had no lease on two looks in a row, the
// first of which found the given suspects. After NATS itself was away every lease
// has expired, and the second look lets the living renew theirs.
func (s *Store) reap(suspects map[uint64]bool) map[uint64]bool {
	attended := map[uint64][]*queue{}
	s.mu.Lock()
	for _, q := range s.queues {
		own := 0
		for _, m := range q.head.members {
			if m.node == s.node {
				own++
			} else if !slices.Contains(attended[m.node][max(0, len(attended[m.node])-1):], q) {
				attended[m.node] = append(attended[m.node], q)
			}
		}
		if own > len(q.consumers) {
			q.kick() // they ended while NATS was away
		}
	}
	s.mu.Unlock()
	if len(attended) == 0 {
		return nil
	}
	leases, err := s.journal.keys(s.running, leaseKind)
	if err != nil || !leases[numberKey(s.node)] {
		return nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	missing := map[uint64]bool{}
	for node, queues := range attended {
		if missing[node] = !leases[numberKey(node)]; !missing[node] || !suspects[node] {
			continue
		}
		for _, q := range queues {
			for _, m := range q.head.members {
				if m.node == node {
					q.submit(func(r *round) { r.remove(m.id, durable.Dismissed) })
				}
			}
		}
	}
	return missing
}
