package natsnet

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/server/cluster"
)

// A member renews its lease by rewriting its key, on condition that nobody has
// touched it. Any member deletes a key that it has seen unchanged for evictAfter, on
// condition that it still is. JetStream lets only one of the two succeed. The holder
// counts leaseTerm from before it sent the renewal, and the evictor counts from after
// it saw it, so the holder gives up first however their clocks are set.
const (
	renewEvery = 500 * time.Millisecond
	leaseTerm  = 3 * time.Second
	evictAfter = leaseTerm + 500*time.Millisecond
	checkEvery = 100 * time.Millisecond
	// A watch that shows not even our own renewals has lost its server.
	rewatchAfter = 3 * renewEvery
)

var (
	errEvicted = errors.New("another node found this one's lease expired")
	errBlind   = errors.New("JetStream has stopped reporting the nodes' leases")
)

type lease struct {
	bucket   jetstream.KeyValue
	revision uint64
	renewed  atomic.Pointer[time.Time]
	// notBefore is when the leases that the bucket has forgotten will have run out.
	notBefore time.Time
}

// Leased consults the wall clock too, since the monotonic one stands still while a
// machine is suspended.
func (l *lease) Leased() bool {
	renewed, now := *l.renewed.Load(), time.Now()
	return now.Sub(renewed) < leaseTerm && now.Round(0).Sub(renewed) < leaseTerm
}

func (m *member) renew(ctx context.Context) error {
	sent := time.Now()
	revision, err := m.bucket.Update(ctx, m.id, nil, m.revision)
	if err == nil {
		m.revision = revision
		m.renewed.Store(&sent)
	}
	return err
}

// A sighting is the newest revision of a key, and when it was first seen here.
type sighting struct {
	revision uint64
	at       time.Time
	deleted  bool
}

// keep renews this member's lease and follows the others'.
func (m *member) keep(ctx context.Context, events cluster.Events) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	entries := make(chan jetstream.KeyValueEntry, 64)
	m.tasks.Go(func() { m.watch(ctx, entries) })
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()

	seen := map[string]sighting{m.id: {at: time.Now()}}
	var listed, reported bool
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-m.failed:
			return err
		case <-ticker.C:
			if err := m.check(ctx, seen); err != nil {
				return err
			}
		case entry := <-entries:
			changed := entry != nil && sight(seen, entry)
			self := seen[m.id]
			if self.deleted {
				return errEvicted
			}
			// A renewal may have been written although its answer was lost.
			m.revision = max(m.revision, self.revision)
			// A copy of the bucket that shows this member shows all that came before.
			listed = listed || entry == nil
			if listed && self.revision > 0 && (changed || !reported) && time.Now().After(m.notBefore) {
				reported = true
				events.Members(slices.DeleteFunc(slices.Collect(maps.Keys(seen)), func(id string) bool {
					return id == m.id || seen[id].deleted
				}))
			}
		}
	}
}

// sight records an entry, and reports whether a member came or went.
func sight(seen map[string]sighting, entry jetstream.KeyValueEntry) bool {
	before, known := seen[entry.Key()]
	if entry.Revision() <= before.revision {
		return false
	}
	deleted := entry.Operation() != jetstream.KeyValuePut
	seen[entry.Key()] = sighting{revision: entry.Revision(), at: time.Now(), deleted: deleted}
	return !known || deleted != before.deleted
}

// check renews and evicts, as they fall due. A request that fails is tried again,
// for as long as the lease lasts.
func (m *member) check(ctx context.Context, seen map[string]sighting) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if time.Since(seen[m.id].at) > evictAfter {
		return errBlind
	}
	if time.Since(*m.renewed.Load()) >= renewEvery {
		_ = m.renew(ctx)
	}
	for id, s := range seen {
		switch age := time.Since(s.at); {
		case s.deleted && age > time.Minute:
			delete(seen, id)
		case !s.deleted && age > evictAfter && id != m.id:
			m.evict(ctx, id, s.revision)
		}
	}
	return nil
}

// evict deletes a key that is still at a revision, or that the bucket's own expiry
// has taken, which no watch reports.
func (m *member) evict(ctx context.Context, id string, revision uint64) {
	if m.bucket.Delete(ctx, id, jetstream.LastRevision(revision)) == nil {
		return
	}
	// An update from revision zero succeeds only where there is no key.
	if revision, err := m.bucket.Update(ctx, id, nil, 0); err == nil {
		_ = m.bucket.Delete(ctx, id, jetstream.LastRevision(revision))
	}
}

// watch passes on the bucket's entries, with a nil after those that were there at the
// start, and starts again whenever they stop coming.
func (m *member) watch(ctx context.Context, entries chan<- jetstream.KeyValueEntry) {
	for ctx.Err() == nil {
		attempt, cancel := context.WithCancel(ctx)
		// JetStream may give the watch to a server that it does not yet know is down.
		silence := time.AfterFunc(renewEvery, cancel)
		if watcher, err := m.bucket.WatchAll(attempt); err == nil {
			silence.Reset(rewatchAfter)
			m.tasks.Go(func() {
				for entry := range m.updates(watcher) {
					select {
					case entries <- entry:
						silence.Reset(rewatchAfter)
					case <-attempt.Done():
					}
				}
			})
		} else {
			silence.Reset(checkEvery)
		}
		<-attempt.Done()
		silence.Stop()
	}
}

// updates yields a watcher's entries. They must be read for as long as any can come,
// which outlasts the watch's context, or the library blocks.
func (m *member) updates(watcher jetstream.KeyWatcher) iter.Seq[jetstream.KeyValueEntry] {
	return func(yield func(jetstream.KeyValueEntry) bool) {
		for {
			select {
			case entry, open := <-watcher.Updates():
				if !open || !yield(entry) {
					return
				}
			case <-m.closed:
				return
			}
		}
	}
}
