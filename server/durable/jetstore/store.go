package jetstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pubsub/pubsub/internal/natsutil"
	"github.com/pubsub/pubsub/server/durable"
)

// closeTimeout is how long Close tries to save what is under way.
const closeTimeout = 5 * time.Second

var (
	errClosed   = fmt.Errorf("%w: it is closed", durable.ErrUnavailable)
	errDetached = fmt.Errorf("%w", durable.ErrUnavailable)
)

// A Store is one node's access to a cluster's durables.
type Store struct {
	options      durable.Options
	node         uint64
	journal      *journal
	routes       durable.Routes[*queue]
	knockSubject string
	knocks       *nats.Subscription

	appended  chan struct{}
	closing   chan struct{}
	closeOnce sync.Once
	running   context.Context // ends every wait for NATS
	stop      context.CancelCauseFunc

	committer, workers, background sync.WaitGroup

	// mu guards the rest, and is never held while waiting for NATS.
	mu      sync.Mutex
	loaded  bool // the node has caught up once
	stopped bool // no more rounds may start

	// Only the goroutine that follows the stream changes these two, so it reads them freely.
	applied uint64
	heard   time.Time

	interruption error // why following last broke off, until it goes on
	unseenLeases int   // renewals since a record was applied

	waiters  map[chan struct{}]uint64 // each closed once its sequence is applied
	catalog  map[string]listing       // by nameKey
	retired  map[string]retirement    // likewise
	queues   map[string]*queue
	creating int // durables that this node is adding to the catalog

	open    *group
	spare   []byte // for the next group to pack into
	sealed  sync.Cond
	refusal error // of every publish, while it is set
	space   space
}

var _ durable.Store = (*Store)(nil)

// Open joins the durables of the named cluster, creating their stream if need be,
// and returns once it knows them all. The connection stays the caller's, and should
// reconnect for ever. The name is 1 to 32 letters, digits, hyphens and underscores.
func Open(ctx context.Context, conn *nats.Conn, cluster string, options durable.Options) (*Store, error) {
	if !natsutil.IsClusterName(cluster) {
		return nil, fmt.Errorf("the cluster name %q is not 1 to 32 letters, digits, hyphens and underscores", cluster)
	}
	s := &Store{
		options: options.WithDefaults(), node: newID(), knockSubject: "pubsub-durables." + cluster + ".knock",
		appended: make(chan struct{}, 1), closing: make(chan struct{}), open: newGroup(),
		waiters: map[chan struct{}]uint64{}, catalog: map[string]listing{}, retired: map[string]retirement{}, queues: map[string]*queue{},
	}
	s.sealed.L = &s.mu
	var err error
	if s.journal, err = openJournal(ctx, conn, cluster, s.node); err != nil {
		return nil, err
	}
	if s.knocks, err = conn.Subscribe(s.knockSubject, s.hearKnock); err != nil {
		return nil, err
	}
	s.running, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	s.background.Go(s.follow)
	s.background.Go(func() { s.everySecond(s.renew) })
	if err := s.Refresh(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	s.mu.Lock()
	s.loaded = true
	s.mu.Unlock()

	gauge := &gauge{store: s}
	gauge.measure()
	s.background.Go(func() { s.everySecond(gauge.measure) })
	var suspects map[uint64]bool
	s.background.Go(func() { s.everySecond(func() { suspects = s.reap(suspects) }) })
	s.background.Go(func() { s.everySecond(s.tidy) })
	s.committer.Go(s.commitGroups)
	return s, nil
}

func (s *Store) everySecond(do func()) {
	for ticks := time.Tick(renewInterval); ; {
		select {
		case <-ticks:
			do()
		case <-s.running.Done():
			return
		}
	}
}

// newID returns a number that is not zero and that no other node will choose.
func newID() uint64 {
	return rand.Uint64() | 1
}

func (s *Store) hearKnock(msg *nats.Msg) {
	node, key, _ := strings.Cut(string(msg.Data), " ")
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := s.queues[key]; q != nil && q.working && node != numberKey(s.node) {
		q.knocked = true
	}
}

// Refresh returns once this node's routing includes every Put, creating Attach and
// Delete that finished, on any node, before the call.
func (s *Store) Refresh(ctx context.Context) error {
	if s.running.Err() != nil {
		return context.Cause(s.running)
	}
	return unavailable(ctx, s.catchUp(ctx))
}

// Stats implements [durable.Store]. It covers the whole cluster, as this node last saw it.
func (s *Store) Stats() durable.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats, now := durable.Stats{Durables: len(s.catalog)}, time.Now()
	for _, l := range s.catalog {
		q, backlog := l.queue, l.queue.backlog()
		stats.Consumers += len(q.head.members)
		stats.Backlog += backlog.messages
		stats.BacklogBytes += backlog.bytes
		if oldest, ok := q.oldest(); ok {
			stats.OldestAge = max(stats.OldestAge, now.Sub(time.Unix(0, oldest.stored)))
		}
		if !q.settings.DropOldest {
			stats.Fullest = max(stats.Fullest, min(1, float64(backlog.bytes)/float64(q.limit)))
		}
	}
	return stats
}

// Abandon gives up on all that is not yet saved, so that no call waits for NATS any
// longer. Those calls report what was lost. The store must still be closed.
func (s *Store) Abandon() {
	s.setRefusal(errClosed)
	s.stop(errClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dismissAll(errClosed)
}

// Close implements [durable.Store]. The durables stay, for the other nodes.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() { err = s.close() })
	return err
}

func (s *Store) close() (err error) {
	defer time.AfterFunc(closeTimeout, s.Abandon).Stop()
	s.setRefusal(errClosed)
	s.sealed.Broadcast()
	close(s.closing)
	s.committer.Wait()

	var last []*change
	s.mu.Lock()
	abandoned := errors.Is(context.Cause(s.running), errClosed)
	for _, q := range s.queues {
		if !abandoned && (q.working || len(q.consumers) > 0) {
			q.dismiss(errClosed)
			last = append(last, q.submit(func(*round) {}))
		}
	}
	s.stopped = true
	s.mu.Unlock()
	s.workers.Wait()
	for _, c := range last {
		if c.err != nil {
			err = fmt.Errorf("some acknowledgements may not have been saved: %w", c.err)
		}
	}

	s.stop(errClosed)
	s.background.Wait()
	_ = s.knocks.Unsubscribe() // fails only if the connection is closed
	return err
}
