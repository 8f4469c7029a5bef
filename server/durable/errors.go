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
