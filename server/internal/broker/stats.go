package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// maxRecentCuts is how many cuts are remembered.
const maxRecentCuts = 50

// Stats is what a broker has done since it started, and what it holds now.
type Stats struct {
	// Published counts accepted messages, Deliveries their receivers, Stored their
	// copies in durables, and Unheard those that had neither.
	Published, Deliveries, Stored, Unheard int64
	// Refused counts messages, and Cuts the sessions that the broker ended.
	Refused, Cuts map[Reason]int64
	// RecentCuts has the newest last.
	RecentCuts []Cut

	// Subscribers counts those that hold a subscription.
	Subscribers, Subscriptions, Patterns int
	BufferedBytes, BufferLimitBytes      int64
	Paced                                time.Duration
	Durables                             durable.Stats
	// Nodes counts those of the cluster: 1 if there is none, and 0 while out of it.
	Nodes int
}

// A Cut is a session that the broker ended, other than at shutdown.
type Cut struct {
	Peer
	Time  time.Time
	ID    uint64
	User  string
	Cause *Error
}

type counters struct {
	published, deliveries, stored, unheard atomic.Int64

	mu            sync.Mutex
	refused, cuts map[Reason]int64
	recentCuts    []Cut
}

// count adds a batch that has been published.
func (c *counters) count(batch *Batch) {
	var published, deliveries, stored, unheard int64
	for start, end := range batch.accepted {
		published += int64(end - start)
		for i := start; i < end; i++ {
			deliveries += int64(batch.Receivers[i])
			if batch.Stored != nil && batch.Stored[i] > 0 {
				stored += int64(batch.Stored[i])
			} else if batch.Receivers[i] == 0 {
				unheard++
			}
		}
	}
	c.published.Add(published)
	c.deliveries.Add(deliveries)
	c.stored.Add(stored)
	c.unheard.Add(unheard)
	if batch.Refusals == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, refusal := range batch.Refusals {
		if refusal != nil {
			c.refused[refusal.Reason]++
		}
	}
}

func (b *Broker) recordCut(id uint64, peer Peer, caller *Caller, cause *Error) {
	cut := Cut{Peer: peer, Time: time.Now(), ID: id, User: caller.Name(), Cause: cause}
	b.config.Logger.Warn("cut a subscriber", "id", id, "client", peer.Client, "user", cut.User,
		"address", peer.Address, "protocol", peer.Protocol, "reason", cause.Reason, "detail", cause.Detail)
	c := &b.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cuts[cause.Reason]++
	c.recentCuts = append(c.recentCuts[max(0, len(c.recentCuts)-maxRecentCuts+1):], cut)
}

// Stats takes time in proportion to the number of sessions.
func (b *Broker) Stats() Stats {
	c := &b.counters
	stats := Stats{
		Published:        c.published.Load(),
		Deliveries:       c.deliveries.Load(),
		Stored:           c.stored.Load(),
		Unheard:          c.unheard.Load(),
		Patterns:         b.hub.CountPatterns(),
		BufferedBytes:    b.hub.Buffered(),
		BufferLimitBytes: b.config.Hub.TotalBufferBytes,
		Paced:            b.hub.Paced(),
	}
	for s := range b.subscribers {
		if count := s.Count(); count > 0 {
			stats.Subscribers++
			stats.Subscriptions += count
		}
	}
	if stats.Nodes = 1; b.node != nil {
		stats.Nodes = b.node.Size()
	}
	if b.config.Store != nil {
		stats.Durables = b.config.Store.Stats()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stats.Refused, stats.Cuts, stats.RecentCuts = maps.Clone(c.refused), maps.Clone(c.cuts), slices.Clone(c.recentCuts)
	return stats
}
