package broker

import (
	"context"
	"errors"
	"strings"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/durable"
)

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
	return checkTopics(user, settings)
}

func checkTopics(user *auth.User, settings *durable.Settings) *Error {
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
	return checkReadable(user, settings)
}

func checkReadable(user *auth.User, settings *durable.Settings) *Error {
	if checkTopics(user, settings) != nil {
		return Errorf(Denied, "user %q may not read every channel and pattern of the durable %q", user.Name(), settings.Name)
	}
	return nil
}

// checkExisting applies checkStored to the named durable, and returns its settings.
// They are nil if it does not exist, or if there are no users to check.
func checkExisting(ctx context.Context, store durable.Store, user *auth.User, right auth.Right, name string) (*durable.Settings, error) {
	if user == nil {
		return nil, nil
	}
	status, err := store.Get(ctx, name)
	if errors.Is(err, durable.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := checkStored(user, right, &status.Settings); err != nil {
		return nil, err
	}
	return &status.Settings, checkOwner(ctx, store, user, name)
}

// checkOwner refuses a dead-letter queue, which has no channels of its own, to a
// user who may not read those of the durable that fills it.
func checkOwner(ctx context.Context, store durable.Store, user *auth.User, name string) error {
	owner := durable.DeadLetterOf(name)
	if user == nil || owner == "" {
		return nil
	}
	status, err := store.Get(ctx, owner)
	if errors.Is(err, durable.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := checkReadable(user, &status.Settings); err != nil {
		return err
	}
	return nil
}
