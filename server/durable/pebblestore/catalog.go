package pebblestore

import (
	"context"
	"slices"
	"strings"

	"github.com/pubsub/pubsub/server/durable"
)

// Put implements [durable.Store].
func (s *Store) Put(ctx context.Context, settings durable.Settings) (durable.Status, error) {
	settings, err := s.prepare(settings)
	if err != nil {
		return durable.Status{}, err
	}
	s.mu.Lock()
	q, err := s.put(&settings)
	if err != nil {
		s.mu.Unlock()
		return durable.Status{}, err
	}
	status, saving := q.status(), q.settingsGroup
	s.mu.Unlock()
	return status, saving.wait(ctx)
}

// prepare normalizes the settings of a durable, and readies the database for it.
func (s *Store) prepare(settings durable.Settings) (durable.Settings, error) {
	settings, err := settings.Normalize()
	if err != nil {
		return settings, err
	}
	return settings, s.ensureStarted()
}

func (s *Store) put(settings *durable.Settings) (*queue, error) {
	if s.err != nil {
		return nil, s.err
	}
	q := s.find(settings.Name)
	if q == nil {
		if len(s.queues) >= s.options.MaxDurables {
			return nil, s.options.TooMany(settings.Name)
		}
		if s.measureDisk(); !s.disk.reserve(durable.MaxNameBytes) {
			return nil, diskFullError{settings.Name}
		}
	}
	q, err := s.define(settings)
	if dead := settings.DeadLetterQueue(); err == nil && s.find(dead.Name) != nil {
		_, err = s.define(&dead)
	}
	return q, err
}

// define creates or changes a durable, as part of the open group.
func (s *Store) define(settings *durable.Settings) (*queue, error) {
	i, exists := s.search(settings.Name)
	var q *queue
	if exists {
		q = s.queues[i]
	} else {
		s.lastID++
		q = newQueue(s.lastID)
	}
	if err := s.configure(q, settings, s.options.MaxAlikePatterns); err != nil {
		return nil, err
	}
	if !exists {
		s.queues = slices.Insert(s.queues, i, q)
	}
	q.settingsGroup = s.open
	s.open.join(q)
	s.wakeCommitter()
	return q, nil
}

// configure applies settings in memory.
func (s *Store) configure(q *queue, settings *durable.Settings, maxAlike int) error {
	if settings.Subscribes() {
		if err := s.routes.Set(settings, q, maxAlike); err != nil {
			return err
		}
	}
	if q.store == nil {
		q.store = s
	}
	q.settings, q.limit = settings, s.options.QueueLimit(settings)
	return nil
}

// deadLetterQueue returns q's dead-letter queue, creating it if need be.
func (s *Store) deadLetterQueue(q *queue) *queue {
	settings := q.settings.DeadLetterQueue()
	dead := s.find(settings.Name)
	if dead == nil {
		dead, _ = s.define(&settings) // only a pattern could be refused, and it has none
	}
	return dead
}

func (s *Store) search(name string) (index int, found bool) {
	return slices.BinarySearchFunc(s.queues, name, func(q *queue, name string) int {
		return strings.Compare(q.settings.Name, name)
	})
}

func (s *Store) find(name string) *queue {
	if i, found := s.search(name); found {
		return s.queues[i]
	}
	return nil
}

// lookUp is find for a caller's request.
func (s *Store) lookUp(name string) (*queue, error) {
	if s.err != nil {
		return nil, s.err
	}
	if q := s.find(name); q != nil {
		return q, nil
	}
	return nil, durable.NotFound(name)
}

// Get implements [durable.Store].
func (s *Store) Get(_ context.Context, name string) (durable.Status, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.lookUp(name)
	if err != nil {
		return durable.Status{}, err
	}
	return q.status(), nil
}

// List implements [durable.Store].
func (s *Store) List(ctx context.Context, after string, limit int, keep func(*durable.Settings) bool) ([]durable.Status, error) {
	var listed, batch []durable.Status
	for ctx.Err() == nil {
		// Publishers wait for one batch at most, and never for keep.
		s.mu.Lock()
		err := s.err
		batch = batch[:0]
		for _, q := range s.batchAfter(after) {
			batch = append(batch, q.status())
		}
		s.mu.Unlock()
		if err != nil {
			return nil, err
		}
		for i := range batch {
			if len(listed) < limit && (keep == nil || keep(&batch[i].Settings)) {
				listed = append(listed, batch[i])
			}
		}
		if len(batch) == 0 || len(listed) >= limit {
			return listed, nil
		}
		after = batch[len(batch)-1].Settings.Name
	}
	return nil, ctx.Err()
}

// batchAfter returns the next few queues after a name.
func (s *Store) batchAfter(name string) []*queue {
	const size = 256
	i, found := s.search(name)
	if found {
		i++
	}
	return s.queues[i:min(i+size, len(s.queues))]
}

// Delete implements [durable.Store].
func (s *Store) Delete(ctx context.Context, name string) error {
	s.mu.Lock()
	q, err := s.lookUp(name)
	if err != nil {
		s.mu.Unlock()
		return err
	}
	i, _ := s.search(name)
	s.queues = slices.Delete(s.queues, i, i+1)
	s.routes.Remove(name)
	q.deleted = true
	q.dismiss(durable.Errorf(durable.ErrNotFound, name, "was deleted"))
	saving := s.open
	saving.join(q)
	s.wakeCommitter()
	s.mu.Unlock()
	return saving.wait(ctx)
}

// Attach implements [durable.Store].
func (s *Store) Attach(ctx context.Context, attachment durable.Attachment) (durable.Consumer, durable.Status, error) {
	if err := attachment.Check(); err != nil {
		return nil, durable.Status{}, err
	}
	var create *durable.Settings
	if attachment.Settings.Subscribes() {
		settings, err := s.prepare(attachment.Settings)
		if err != nil {
			return nil, durable.Status{}, err
		}
		create = &settings
	}

	s.mu.Lock()
	q, err := s.resolve(attachment.Settings.Name, create)
	if err == nil {
		err = attachment.Agree(q.settings)
	}
	if err != nil {
		s.mu.Unlock()
		return nil, durable.Status{}, err
	}
	c := q.attach(strings.Clone(attachment.Consumer), attachment.Window())
	status, saving := q.status(), q.settingsGroup
	s.mu.Unlock()

	if err := saving.wait(ctx); err != nil {
		_ = c.Detach(durable.Broken) // it holds nothing, and only a clean detach can fail
		return nil, durable.Status{}, err
	}
	return c, status, nil
}

// resolve returns the queue to attach to, creating it from the settings if given.
// A dead-letter queue can be attached to before its first message.
func (s *Store) resolve(name string, create *durable.Settings) (*queue, error) {
	q, err := s.lookUp(name)
	if err == nil || s.err != nil {
		return q, err
	}
	if create != nil {
		return s.put(create)
	}
	if owner := s.find(durable.DeadLetterOf(name)); owner != nil && owner.settings.MaxFailures > 0 {
		return s.deadLetterQueue(owner), nil
	}
	return nil, err
}
