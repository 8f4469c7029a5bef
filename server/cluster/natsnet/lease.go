package natsnet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// A member renews its lease by rewriting its key, on condition that nobody has
// touched it. Any member deletes a key that it has seen unchanged for evictAfter, on
// condition that it still is. JetStream lets only one of the two succeed. The holder
// counts leaseTerm from before it sent the renewal, and the evictor counts from after
// it saw it, so the holder gives up first however their clocks are set.
//
// A bucket whose leader dies takes no writes until an election that outlasts the
// lease. So the key is in two buckets, whose leaders are kept apart. A renewal in
// either keeps the lease, and only deletion from both removes the member.
const (
	renewEvery = 500 * time.Millisecond
	leaseTerm  = 3 * time.Second
	evictAfter = leaseTerm + 500*time.Millisecond
	checkEvery = 100 * time.Millisecond
)

// bucketSuffixes end the names of the buckets.
var bucketSuffixes = [...]string{"-nodes-a", "-nodes-b"}

const buckets = len(bucketSuffixes)

// A lease is a member's key in one bucket.
type lease struct {
	bucket   jetstream.KeyValue
	id       string
	revision atomic.Uint64
	renewed  atomic.Pointer[time.Time]
}

// Leased consults the wall clock too, since the monotonic one stands still while a
// machine is suspended.
func (m *member) Leased() bool {
	now := time.Now()
	for i := range m.leases {
		if renewed := *m.leases[i].renewed.Load(); now.Sub(renewed) < leaseTerm && now.Round(0).Sub(renewed) < leaseTerm {
			return true
		}
	}
	return false
}

func (l *lease) renew(ctx context.Context) error {
	sent := time.Now()
	revision, err := l.bucket.Update(ctx, l.id, nil, l.revision.Load())
	if err == nil {
		l.advance(revision)
		l.renewed.Store(&sent)
	}
	return err
}

// advance records a revision of the key, unless a later one is known.
func (l *lease) advance(revision uint64) {
	for known := l.revision.Load(); known < revision && !l.revision.CompareAndSwap(known, revision); {
		known = l.revision.Load()
	}
}

// keep renews the lease as it falls due, and again if that fails, until ctx ends.
func (l *lease) keep(ctx context.Context) {
	every(ctx, checkEvery, func(ctx context.Context) {
		if time.Since(*l.renewed.Load()) >= renewEvery {
			_ = l.renew(ctx)
		}
	})
}

// every makes requests at intervals until ctx ends.
func every(ctx context.Context, interval time.Duration, request func(context.Context)) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			once, cancel := context.WithTimeout(ctx, requestTimeout)
			request(once)
			cancel()
		}
	}
}

// evict deletes a key that is still at a revision, or that the bucket does not have:
// its own expiry may have taken it, which no watch reports.
func evict(ctx context.Context, bucket jetstream.KeyValue, id string, revision uint64) {
	// The library would take revision zero for no condition at all.
	if revision != 0 && bucket.Delete(ctx, id, jetstream.LastRevision(revision)) == nil {
		return
	}
	// An update from revision zero succeeds only where there is no key.
	if revision, err := bucket.Update(ctx, id, nil, 0); err == nil {
		_ = bucket.Delete(ctx, id, jetstream.LastRevision(revision))
	}
}

// inEachBucket does something in all of the buckets at once, so that one which does
// not answer holds up no other.
func inEachBucket(do func(i int) error) error {
	var group errgroup.Group
	for i := range buckets {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
