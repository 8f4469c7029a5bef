package jetstore

// This file stops publishes before JetStream is full. One that is refuses heads and
// leases too, and a full server even drops out of its Raft groups, so that nothing
// could be acknowledged or purged to make room.

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

const (
	// The shares of the storage at which the log warns and publishes stop.
	warningFill  = 0.8
	refusingFill = 0.9
	// chunkOverhead is about what JetStream stores for a chunk besides its messages.
	chunkOverhead = 256

	// A server tells the others how much room it has every 10 s, so the answer to a
	// probe is as of some time within this many measures.
	staleMeasures = 15
	// probeEvery applies while little changes. A probe leaves warnings in NATS's log.
	probeEvery = 10 * time.Minute
)

// space is the storage for one copy of the stream. The store's mutex guards it.
type space struct {
	limit    int64 // zero if it is not known
	measured int64 // what was in use at the last measure
	since    int64 // the chunks that any node has written since
	reserved int64 // this node's that are on their way
}

func (s *space) admits(bytes int64) bool {
	return s.limit == 0 || float64(s.measured+s.since+s.reserved+bytes) <= refusingFill*float64(s.limit)
}

func (s *space) refusal(name string) error {
	return durable.Errorf(durable.ErrFull, name, "cannot grow past 90%% of the %d bytes that NATS has for each copy of the durables", s.limit)
}

// usage returns the file storage that the account uses and may use, for one copy.
// The limit is zero if it has none.
func (j *journal) usage(ctx context.Context) (used, limit int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	account, err := j.js.AccountInfo(ctx)
	if err != nil {
		return 0, 0, err
	}
	stream, err := j.js.Stream(ctx, j.name)
	if err != nil {
		return 0, 0, err
	}
	info := stream.CachedInfo()
	replicas := int64(max(1, info.Config.Replicas))
	used, limit = int64(account.Store)/replicas, account.Limits.MaxStore/replicas
	if tier, ok := account.Tiers["R"+strconv.Itoa(int(replicas))]; ok {
		used, limit = int64(tier.Store)/replicas, tier.Limits.MaxStore
	}
	// The account's figure includes its other streams, but lags by seconds.
	return max(used, int64(info.State.Bytes)), max(0, limit), nil
}

// A gauge measures a store's space, on one goroutine at a time.
type gauge struct {
	store  *Store
	recent []int64 // what was in use at the last few measures
	warned float64 // the highest fill that the log has warned of, while it lasts

	serverLimit int64
	probed      time.Time // when that was last found
	usedThen    int64
	futile      bool // probing is
	wait        int  // measures until another probe may be made
}

// measure keeps the last measure if NATS is away, which [Store.renew] reports.
func (g *gauge) measure() {
	s := g.store
	s.mu.Lock()
	counted := s.space.since
	s.mu.Unlock()
	used, limit, err := s.journal.usage(s.running)
	if err != nil {
		return
	}
	g.recent = append(g.recent[max(0, len(g.recent)+1-staleMeasures):], used)
	if limit == 0 {
		limit = g.findServerLimit(used)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.space.limit, s.space.measured, s.space.since = limit, used, s.space.since-counted
	reached := 0.0
	for _, fill := range [...]float64{warningFill, refusingFill} {
		if limit > 0 && float64(used) > fill*float64(limit) {
			reached = fill
		}
	}
	if reached > g.warned {
		s.options.Logger.Warn("NATS's storage is filling up: at 90%, publishes to durables are refused", "used", used, "limit", limit)
	}
	g.warned = reached
}

// findServerLimit returns what the account can use before a server is full. It asks
// again often only while the answer may be stale, or is about to matter.
func (g *gauge) findServerLimit(used int64) int64 {
	moved := max(used-g.usedThen, g.usedThen-used) > g.serverLimit/50
	if g.wait--; g.futile || g.wait > 0 || !moved && g.warned == 0 && time.Since(g.probed) < probeEvery {
		return g.serverLimit
	}
	g.wait = staleMeasures
	if limit, err := g.store.journal.probeLimit(g.store.running, slices.Min(g.recent)); err == nil {
		g.serverLimit, g.probed, g.usedThen = limit, time.Now(), used
	} else if g.store.running.Err() == nil {
		g.futile = errors.Is(err, errManyServers)
		g.store.options.Logger.Warn("cannot tell how much storage NATS has", "error", err)
	}
	return g.serverLimit
}
