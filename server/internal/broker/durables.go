package broker

import (
	"context"
	"slices"

	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
)

// maxDurablesPage bounds the store's work for one page.
const maxDurablesPage = 10_000

// store returns the store, and the user who wants it.
func (c *Caller) store() (durable.Store, *auth.User, error) {
	user, refusal := c.user()
	if refusal == nil {
		refusal = c.broker.unavailable()
	}
	switch {
	case refusal != nil:
		return nil, nil, refusal
	case c.broker.config.Store == nil:
		return nil, nil, Errorf(Invalid, "this server was started with no store for durables")
	}
	return c.broker.config.Store, user, nil
}

// PutDurable creates a durable, or changes its settings.
func (c *Caller) PutDurable(ctx context.Context, settings durable.Settings) (durable.Status, error) {
	store, user, err := c.store()
	if err != nil {
		return durable.Status{}, err
	}
	if err := checkDurable(user, auth.Manage, &settings); err != nil {
		return durable.Status{}, err
	}
	if _, err := checkExisting(ctx, store, user, auth.Manage, settings.Name); err != nil {
		return durable.Status{}, err
	}
	status, err := store.Put(ctx, settings)
	if err != nil {
		return durable.Status{}, err
	}
	return status, c.broker.shareDurables(ctx)
}

// DeleteDurable removes a durable and its queue.
func (c *Caller) DeleteDurable(ctx context.Context, name string) error {
	store, user, err := c.store()
	if err != nil {
		return err
	}
	if err := checkDurable(user, auth.Manage, &durable.Settings{Name: name}); err != nil {
		return err
	}
	if _, err := checkExisting(ctx, store, user, auth.Manage, name); err != nil {
		return err
	}
	if err := store.Delete(ctx, name); err != nil {
		return err
	}
	return c.broker.shareDurables(ctx)
}

// ListDurables returns one page of the durables that the caller may consume or
// manage, and the token of the next page if there is one.
func (c *Caller) ListDurables(ctx context.Context, page Page) (durables []durable.Status, next string, err error) {
	store, user, err := c.store()
	if err != nil {
		return nil, "", err
	}
	cursor, err := page.cursor()
	if err != nil {
		return nil, "", err
	}
	cursor.size = min(cursor.size, maxDurablesPage)
	durables, err = store.List(ctx, cursor.after, cursor.size+1, func(s *durable.Settings) bool {
		return cursor.matches(s.Name) && (checkStored(user, auth.Consume, s) == nil || checkStored(user, auth.Manage, s) == nil)
	})
	if err != nil {
		return nil, "", err
	}
	end := fit(cursor, durables, statusSize)
	if end < len(durables) {
		next = cursor.tokenAfter(durables[end-1].Settings.Name)
	}
	return slices.DeleteFunc(durables[:end], func(s durable.Status) bool {
		return checkOwner(ctx, store, user, s.Settings.Name) != nil
	}), next, nil
}

func statusSize(status *durable.Status) int {
	size := 100 + len(status.Settings.Name)
	for _, names := range [...][]string{status.Settings.Channels, status.Settings.Patterns} {
		for _, name := range names {
			size += len(name) + 3
		}
	}
	return size
}
