package jetstore

import (
	"context"
	"strconv"
)

// The shares of the account's storage at which the log warns and publishes stop.
// A JetStream that is quite full refuses heads and leases too, so that nothing
// could be acknowledged or deleted to make room.
const (
	warningFill  = 0.8
	refusingFill = 0.9
)

// fill returns the share of the account's file storage that is used. It is zero if
// the account has no limit: NATS does not tell its clients a server's own.
func (j *journal) fill(ctx context.Context) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	account, err := j.js.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	used, limit := account.Store, account.Limits.MaxStore
	replicas := j.stream.CachedInfo().Config.Replicas
	if tier, ok := account.Tiers["R"+strconv.Itoa(replicas)]; ok {
		used, limit = tier.Store, tier.Limits.MaxStore*int64(replicas) // a tier's limit is for one copy
	}
	if limit <= 0 {
		return 0, nil
	}
	return float64(used) / float64(limit), nil
}

// measureSpace keeps the last measure if NATS is away, which [Store.renew] reports.
func (s *Store) measureSpace() {
	fill, err := s.journal.fill(s.running)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case fill >= refusingFill && s.fill < refusingFill:
		s.options.Logger.Warn("the NATS account's storage is over 90% full: publishes to durables are refused")
	case fill >= warningFill && s.fill < warningFill:
		s.options.Logger.Warn("the NATS account's storage is over 80% full")
	}
	s.fill = fill
}
