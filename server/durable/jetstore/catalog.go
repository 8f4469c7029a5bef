package jetstore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// A definition is a durable's settings as they are stored.
type definition struct {
	// Queue is new each time that the durable is created, so that what is still
	// being written to a deleted one cannot turn up in its namesake.
	Queue       uint64        `json:"queue,string"`
	Name        string        `json:"name"`
	Channels    []string      `json:"channels,omitempty"`
	Patterns    []string      `json:"patterns,omitempty"`
	MaxBytes    int64         `json:"max_bytes,omitempty"`
	DropOldest  bool          `json:"drop_oldest,omitempty"`
	MaxFailures int           `json:"max_failures,omitempty"`
	AckTimeout  time.Duration `json:"ack_timeout_ns,omitempty"`
}

// A listing is the last record of a durable's settings.
type listing struct {
	revision uint64
	number   uint64 // of its queue
	queue    *queue
}

// setDefinition applies a record of settings. An empty one deletes the durable.
func (s *Store) setDefinition(key string, revision uint64, value []byte) error {
	var d definition
	if len(value) > 0 && json.Unmarshal(value, &d) != nil {
		return errDamaged
	}
	old, known := s.catalog[key]
	if known && old.number != d.Queue {
		s.forget(key)
	}
	if len(value) == 0 {
		s.retire(key, revision+1)
		return nil
	}
	// A purge that is already waiting is not put off, or frequent changes would do so for ever.
	if _, waiting := s.retired[key]; known && !waiting {
		s.retire(key, revision-uint64(len(value)/partBytes)) // before its first part
	}
	q := s.queue(numberKey(d.Queue))
	q.settings = &durable.Settings{
		Name: d.Name, Channels: d.Channels, Patterns: d.Patterns,
		MaxBytes: d.MaxBytes, DropOldest: d.DropOldest, MaxFailures: d.MaxFailures, AckTimeout: d.AckTimeout,
	}
	q.limit = s.options.QueueLimit(q.settings)
	s.catalog[key] = listing{revision, d.Queue, q}
	if !q.settings.Subscribes() {
		return nil
	}
	return s.routes.Set(q.settings, q, 0)
}

// forget drops a deleted durable. Its records are left for [Store.tidy].
func (s *Store) forget(key string) {
	q := s.catalog[key].queue
	delete(s.catalog, key)
	s.routes.Remove(q.settings.Name)
	q.dismiss(durable.NotFound(q.settings.Name))
	q.settings = nil
}

// edit runs a change to the catalog on an up-to-date picture of it, and again if
// another node changes the same durable first.
func (s *Store) edit(ctx context.Context, attempt func() error) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if err := s.Refresh(ctx); err != nil {
			return err
		}
		if err := attempt(); !errors.Is(err, errStale) {
			return err
		}
	}
	return unavailable(ctx, errStale)
}

// lookup returns a durable's listing, whose queue is nil if there is none.
func (s *Store) lookup(name string) (listing, *durable.Settings) {
	key := nameKey(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if l, ok := s.catalog[key]; ok {
		return l, l.queue.settings
	}
	return listing{}, nil
}

// writeDefinition replaces old with value, and returns once this node has seen that.
func (s *Store) writeDefinition(ctx context.Context, name string, old listing, value []byte) error {
	key := nameKey(name)
	write := func(revision uint64) (uint64, error) {
		return s.journal.write(ctx, record{kind: settingsKind, key: key, value: value, header: replacing(revision)})
	}
	revision, err := write(old.revision)
	if errors.Is(err, errStale) && old.queue == nil {
		// The record that deleted a namesake stays for a while.
		s.mu.Lock()
		deletion := s.retired[key].before
		s.mu.Unlock()
		if _, exists := s.lookup(name); deletion != 0 && exists == nil {
			revision, err = write(deletion - 1)
		}
	}
	switch {
	case err == nil:
		return unavailable(ctx, s.await(ctx, revision))
	case errors.Is(err, errStale):
		return err
	case errors.Is(err, errNoSpace):
		return durable.Errorf(durable.ErrFull, name, "cannot be changed: %v", err)
	}
	return unavailable(ctx, err)
}

// define writes a durable's settings in place of old.
func (s *Store) define(ctx context.Context, settings *durable.Settings, old listing) error {
	if old.queue == nil {
		old.number = newID()
	}
	value, err := json.Marshal(definition{
		old.number, settings.Name, settings.Channels, settings.Patterns,
		settings.MaxBytes, settings.DropOldest, settings.MaxFailures, settings.AckTimeout,
	})
	if err != nil {
		return err
	}
	return s.writeDefinition(ctx, settings.Name, old, value)
}

// put checks the limits and defines a durable, after its dead-letter queue.
func (s *Store) put(ctx context.Context, settings *durable.Settings, old listing) error {
	s.mu.Lock()
	count := len(s.catalog) + s.creating
	if old.queue == nil {
		s.creating++
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.creating--
		}()
	}
	s.mu.Unlock()
	if old.queue == nil && count >= s.options.MaxDurables {
		return s.options.TooMany(settings.Name)
	}
	if err := s.routes.Check(settings, s.options.MaxAlikePatterns); err != nil {
		return err
	}
	dead := settings.DeadLetterQueue()
	if l, has := s.lookup(dead.Name); has != nil && has.MaxBytes != dead.MaxBytes {
		if err := s.define(ctx, &dead, l); err != nil {
			return err
		}
	}
	return s.define(ctx, settings, old)
}

// deadLetterQueue returns a durable's, creating it if need be.
func (s *Store) deadLetterQueue(ctx context.Context, owner *durable.Settings) (*queue, error) {
	dead := owner.DeadLetterQueue()
	// A letter that was written to a deleted queue would be lost.
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	for {
		l, _ := s.lookup(dead.Name)
		if l.queue != nil {
			return l.queue, nil
		}
		if err := s.define(ctx, &dead, l); err != nil {
			return nil, err
		}
	}
}

// Put implements [durable.Store].
func (s *Store) Put(ctx context.Context, settings durable.Settings) (durable.Status, error) {
	settings, err := settings.Normalize()
	if err != nil {
		return durable.Status{}, err
	}
	err = s.edit(ctx, func() error {
		old, _ := s.lookup(settings.Name)
		return s.put(ctx, &settings, old)
	})
	if err != nil {
		return durable.Status{}, err
	}
	return s.describe(ctx, settings.Name)
}

// create makes the durable that an attachment asks for, if the attachment can.
func (s *Store) create(ctx context.Context, wanted durable.Settings) error {
	if wanted.Subscribes() {
		settings, err := wanted.Normalize()
		if err != nil {
			return err
		}
		return s.put(ctx, &settings, listing{})
	}
	if _, owner := s.lookup(durable.DeadLetterOf(wanted.Name)); owner != nil && owner.MaxFailures > 0 {
		dead := owner.DeadLetterQueue()
		return s.define(ctx, &dead, listing{})
	}
	return nil
}

func (s *Store) findOrCreate(ctx context.Context, attachment durable.Attachment) (q *queue, err error) {
	if err := attachment.Check(); err != nil {
		return nil, err
	}
	name := attachment.Settings.Name
	err = s.edit(ctx, func() error {
		l, has := s.lookup(name)
		if has == nil {
			if err := s.create(ctx, attachment.Settings); err != nil {
				return err
			}
			l, has = s.lookup(name)
		}
		if q = l.queue; has == nil {
			return durable.NotFound(name)
		}
		return attachment.Agree(has)
	})
	return q, err
}

// Delete implements [durable.Store].
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.edit(ctx, func() error {
		old, has := s.lookup(name)
		if has == nil {
			return durable.NotFound(name)
		}
		return s.writeDefinition(ctx, name, old, nil)
	})
}

// Get implements [durable.Store].
func (s *Store) Get(ctx context.Context, name string) (durable.Status, error) {
	if err := s.Refresh(ctx); err != nil {
		return durable.Status{}, err
	}
	return s.describe(ctx, name)
}

// describe returns a durable's status, with this node's acks and drops counted.
func (s *Store) describe(ctx context.Context, name string) (durable.Status, error) {
	l, _ := s.lookup(name)
	q := l.queue
	if q == nil {
		return durable.Status{}, durable.NotFound(name)
	}
	s.mu.Lock()
	flushing := q.submit(func(*round) {})
	s.mu.Unlock()
	if err := flushing.wait(ctx); err != nil {
		return durable.Status{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.settings == nil {
		return durable.Status{}, durable.NotFound(name)
	}
	return q.status(), nil
}

// List implements [durable.Store].
func (s *Store) List(ctx context.Context, after string, limit int, keep func(*durable.Settings) bool) ([]durable.Status, error) {
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	var listed []durable.Status
	s.mu.Lock()
	for _, l := range s.catalog {
		if l.queue.settings.Name > after {
			listed = append(listed, l.queue.status())
		}
	}
	s.mu.Unlock()
	listed = slices.DeleteFunc(listed, func(status durable.Status) bool { return keep != nil && !keep(&status.Settings) })
	slices.SortFunc(listed, func(a, b durable.Status) int { return strings.Compare(a.Settings.Name, b.Settings.Name) })
	return listed[:max(0, min(limit, len(listed)))], nil
}
