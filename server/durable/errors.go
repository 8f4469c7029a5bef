package durable

import (
	"errors"
	"fmt"
)

// Every error of a store, other than a context's, wraps one of these.
var (
	// ErrInvalid reports settings or an attachment that make no sense.
	ErrInvalid = errors.New("invalid durable")
	// ErrLimit reports too many durables, names, alike patterns or copies.
	ErrLimit = errors.New("limit reached")
	// ErrFull reports a full queue or a nearly full disk.
	ErrFull = errors.New("backlog full")
	// ErrNotFound reports a durable that does not exist, or no longer does.
	ErrNotFound = errors.New("no such durable")
	// ErrConflict reports an attachment that disagrees with its durable.
	ErrConflict = errors.New("settings conflict")
	// ErrReplaced ends a consumer when another attaches under its name.
	ErrReplaced = errors.New("consumer replaced")
	// ErrUnavailable reports a store that is closed or has failed, or a consumer
	// that has detached.
	ErrUnavailable = errors.New("store unavailable")
)

// Errorf returns an error of the given kind about the named durable.
func Errorf(kind error, name, format string, args ...any) error {
	return fmt.Errorf("%w: durable %q %s", kind, name, fmt.Sprintf(format, args...))
}

// NotFound returns the error for a durable that does not exist.
func NotFound(name string) error {
	return fmt.Errorf("%w: %q", ErrNotFound, name)
}

// Replaced returns the error that ends a consumer of the named durable when another
// attaches under its name.
func Replaced(name, consumer string) error {
	return Errorf(ErrReplaced, name, "has a new consumer named %q", consumer)
}

// QueueFull returns the [ErrFull] of a queue with no room. Its text is made only if
// it is read, since a full queue may refuse millions of messages a second.
func QueueFull(name string, limit int64) error {
	return queueFullError{name, limit}
}

type queueFullError struct {
	name  string
	limit int64
}

func (e queueFullError) Unwrap() error { return ErrFull }

func (e queueFullError) Error() string {
	return Errorf(ErrFull, e.name, "has no room for the message within its limit of %d bytes", e.limit).Error()
}
