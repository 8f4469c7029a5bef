package natsnet

import (
	"context"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A watch that shows not even our own renewals has lost its server.
	rewatchAfter = 3 * renewEvery
	// JetStream may give a watch to a server that it does not yet know is down, so the
	// first attempts are brief. Each costs it writes to disk, so later ones are not.
	firstWatchTimeout, lastWatchTimeout = 500 * time.Millisecond, 2 * time.Second
)

// An update is an entry of one of the buckets.
type update struct {
	bucket int
	entry  jetstream.KeyValueEntry
}

// watch passes on a bucket's entries, with a nil after those that were there at the
// start, and starts again whenever they stop coming.
func (m *member) watch(ctx context.Context, bucket int, updates chan<- update) {
	for timeout := firstWatchTimeout; ctx.Err() == nil; {
		attempt, cancel := context.WithCancel(ctx)
		silence := time.AfterFunc(timeout, cancel)
		if watcher, err := m.leases[bucket].bucket.WatchAll(attempt); err == nil {
			timeout = firstWatchTimeout
			silence.Reset(rewatchAfter)
			m.tasks.Go(func() {
				for entry := range m.entries(watcher) {
					select {
					case updates <- update{bucket, entry}:
						silence.Reset(rewatchAfter)
					case <-attempt.Done():
					}
				}
			})
		} else {
			timeout = min(2*timeout, lastWatchTimeout)
			silence.Reset(checkEvery)
		}
		<-attempt.Done()
		silence.Stop()
	}
}

// entries yields a watcher's entries. They must be read for as long as any can come,
// which outlasts the watch's context, or the library blocks.
func (m *member) entries(watcher jetstream.KeyWatcher) iter.Seq[jetstream.KeyValueEntry] {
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
