package broker

import (
	"context"
	"strings"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
)

// maxDurablesPage bounds the store's work for one page.
const maxDurablesPage = 10_000

// store returns the store, and the user who wants it.
func (c *Caller) store() (durable.Store, *auth.User, error) {
	user, refusal := c.user()
	switch {
	case refusal != nil:
		return nil, nil, refusal
	case c.broker.running.Err() != nil:
		return nil, nil, ErrShuttingDown
	case c.broker.config.Store == nil:
		return nil, nil, Errorf(Invalid, "this server was started with no store for durables")
	}
	return c.broker.config.Store, user, nil
}

// checkDurable refuses settings with a bad name in them, or with one that the user
// may not use: the durable's for right, the others for reading.
func checkDurable(user *auth.User, right auth.Right, settings *durable.Settings) *Error {
	// The suffix of a dead-letter queue may take its name past the limit.
	if err := checkName("durable name", strings.TrimSuffix(settings.Name, durable.DeadSuffix)); err != nil {
		return err
	}
	if err := require(user, right, settings.Name); err != nil {
		return err
	}
	for kind, names := range [...][]string{hub.Channel: settings.Channels, hub.Pattern: settings.Patterns} {
		for _, name := range names {
			if err := checkTopic(user, hub.Topic{Kind: hub.Kind(kind), Name: name}); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkStored is checkDurable for settings that the user did not give, and so is
// not told of.
func checkStored(user *auth.User, right auth.Right, settings *durable.Settings) *Error {
	if user == nil {
		return nil
	}
	if err := require(user, right, settings.Name); err != nil {
		return err
	}
	if checkDurable(user, right, settings) != nil {
		return Errorf(Denied, "user %q may not read every channel and pattern of the durable %q", user.Name(), settings.Name)
	}
	return nil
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
	return store.Put(ctx, settings)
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
	return store.Delete(ctx, name)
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
	durables, next = cut(cursor, durables, statusSize, func(s *durable.Status) string { return s.Settings.Name })
	return durables, next, nil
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
