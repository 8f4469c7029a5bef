// Package pebblestore keeps durables in a local folder, in Pebble.
//
// One mutex guards the state of every queue, and is never held while the
// database reads or writes. Publishers add their messages to the open group. A
// committer seals that group, writes it as one atomic batch, syncs it, and only
// then shows its messages to consumers; meanwhile the next group fills and, if it
// is large, is written. Acknowledgements change memory at once and join a group a
// moment later, so a crash can repeat messages but not lose them.
//
// Memory holds a few numbers for each queue and an entry for each message that
// was delivered but not acknowledged. The backlog is only on disk, in the format
// that docs/storage.md describes.
package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/pubsub/pubsub/server/durable"
)

var errClosed = fmt.Errorf("%w: it is closed", durable.ErrUnavailable)

// A Store is a [durable.Store] in one folder.
type Store struct {
	options durable.Options
	epoch   time.Time // the zero of the monotonic clock that deadlines use
	routes  durable.Routes[*queue]

	writers sync.WaitGroup // the committers and the reclaimer
	readers sync.WaitGroup // reads of db in progress

	// opening orders the database's creation and Close. It comes before mu.
	opening sync.Mutex
	folder  folder
	db      *pebble.DB // nil until there is a durable; set before there is a queue
	cancel  context.CancelFunc

	mu      sync.Mutex
	err     error // why the store has stopped
	queues  []*queue
	lastID  uint64
	disk    disk
	open    *group
	commits commits
	room    sync.Cond // signals that the store may no longer be full, or err
	unsaved []*queue  // those whose head has changed
	saveNow bool      // whether their heads go in the open group
	saver   *time.Timer
	dying   []deadLetter
	garbage garbage
}

var _ durable.Store = (*Store)(nil)

// An Option changes how a store uses its folder.
type Option func(*Store)

// WithFS puts the folder on another file system than the operating system's.
func WithFS(fs vfs.FS) Option {
	return func(s *Store) { s.folder.fs = fs }
}

// Open opens the store in dir, and fails with [ErrInUse] if another has it open.
// If dir does not exist, it is created with the first durable, and it is that
// call which fails if another store got there first.
func Open(dir string, options durable.Options, more ...Option) (*Store, error) {
	s := newStore(dir, options, more...)
	if s.folder.fs == nil {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return nil, fmt.Errorf("data folder %s: %w", dir, err)
		}
		s.folder = folder{fs: vfs.Default, path: absolute}
	}
	used, err := s.folder.claim()
	if err == nil && used {
		err = s.start()
	}
	if err != nil {
		return nil, errors.Join(err, s.folder.release())
	}
	return s, nil
}

// InMemory returns a store whose files are in memory, for tests.
func InMemory(options durable.Options) *Store {
	return newStore("memory", options, WithFS(vfs.NewMem()))
}

// HasDurables reports whether the store in dir holds a durable.
func HasDurables(dir string) (bool, error) {
	s, err := Open(dir, durable.Options{})
	if err != nil {
		return false, err
	}
	found, err := s.List(context.Background(), "", 1, nil)
	return len(found) > 0, errors.Join(err, s.Close())
}

func newStore(dir string, options durable.Options, more ...Option) *Store {
	s := &Store{
		options: options.WithDefaults(),
		epoch:   time.Now(),
		folder:  folder{path: dir},
		open:    newGroup(),
		garbage: garbage{found: make(chan struct{}, 1)},
	}
	s.room.L, s.commits.wake.L = &s.mu, &s.mu
	for _, option := range more {
		option(s)
	}
	return s
}

// ensureStarted creates the folder and the database, unless that has been done.
func (s *Store) ensureStarted() error {
	s.opening.Lock()
	defer s.opening.Unlock()
	s.mu.Lock()
	err := s.err
	s.mu.Unlock()
	if err != nil || s.db != nil {
		return err
	}
	if err = s.folder.create(); err == nil {
		err = s.start()
	}
	if err != nil {
		s.options.Logger.Error("cannot store durables", "error", err)
		return fmt.Errorf("%w: %w", durable.ErrUnavailable, err)
	}
	return nil
}

// start opens the database in the claimed folder and loads its queues.
func (s *Store) start() error {
	db, err := openDatabase(&s.folder, s.options.Logger)
	if err != nil {
		return fmt.Errorf("data folder %s: %w", s.folder.path, err)
	}
	queues, err := loadQueues(db)
	lastBody, bodyErr := findLastBody(db)
	if err = cmp.Or(err, bodyErr); err != nil {
		return fmt.Errorf("data folder %s: %w", s.folder.path, errors.Join(err, db.Close()))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.db = db
	for _, q := range queues {
		// Limits stop new durables. They do not shut out those that exist.
		if err := s.configure(q, q.settings, 0); err != nil {
			s.stop(fmt.Errorf("%w: %w", durable.ErrUnavailable, err))
			return fmt.Errorf("data folder %s: %w", s.folder.path, errors.Join(err, db.Close()))
		}
		s.lastID = max(s.lastID, q.id)
	}
	s.queues = queues
	for _, q := range queues {
		q.resume()
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	s.commits.lastBody = lastBody
	s.writers.Go(s.commitGroups)
	s.writers.Go(s.commitGroups)
	s.writers.Go(func() { s.reclaim(ctx) })
	return nil
}

// Close implements [durable.Store].
func (s *Store) Close() error {
	s.opening.Lock()
	defer s.opening.Unlock()
	s.mu.Lock()
	s.stop(errClosed)
	s.mu.Unlock()

	var err error
	if s.cancel != nil {
		s.cancel = nil
		s.writers.Wait()
		s.readers.Wait()
		err = cmp.Or(s.open.err, s.db.Close())
	}
	return errors.Join(err, s.folder.release())
}

// stop refuses all further work with err, and has the committers and the reclaimer finish.
func (s *Store) stop(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	for _, q := range s.queues {
		q.dismiss(err)
	}
	if s.saver != nil {
		s.saver.Stop()
	}
	if s.cancel != nil {
		s.cancel()
	}
	s.room.Broadcast()
	s.wakeCommitter()
}

// now reads the clock of deadlines.
func (s *Store) now() time.Duration {
	return time.Since(s.epoch)
}

// signal leaves a token in a channel with room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
