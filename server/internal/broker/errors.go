package broker

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
	"github.com/pubsub/pubsub/server/cluster"
	"github.com/pubsub/pubsub/server/durable"
)

// A Reason is the kind of a refusal, named as in the contract.
type Reason string

// The reasons.
const (
	Invalid         Reason = "REASON_INVALID"
	TooLarge        Reason = "REASON_TOO_LARGE"
	LimitReached    Reason = "REASON_LIMIT_REACHED"
	SlowConsumer    Reason = "REASON_SLOW_CONSUMER"
	ShuttingDown    Reason = "REASON_SHUTTING_DOWN"
	Unauthenticated Reason = "REASON_UNAUTHENTICATED"
	Denied          Reason = "REASON_DENIED"
	BacklogFull     Reason = "REASON_BACKLOG_FULL"
	NotFound        Reason = "REASON_NOT_FOUND"
	Conflict        Reason = "REASON_CONFLICT"
	Replaced        Reason = "REASON_REPLACED"
	Unavailable     Reason = "REASON_UNAVAILABLE"
)

// An Error is a refusal, or the end of a session, as a client is told of it.
type Error struct {
	Reason Reason
	// Detail names the cause and the limit. It quotes any text of a client's.
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Errorf returns an [*Error].
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// ErrShuttingDown ends sessions, and refuses work, after Shutdown.
var ErrShuttingDown = Errorf(ShuttingDown, "the server is shutting down; reconnect")

// ErrInternal stands for a panic, whose text is only for the log.
var ErrInternal = errors.New("internal error; see the server's log")

// Recovered logs a panic, and returns the error to give in its place.
func (b *Broker) Recovered(value any) error {
	b.config.Logger.Error("recovered from a panic", "panic", value, "stack", string(debug.Stack()))
	return ErrInternal
}

// Recover turns a panic into *err, when it is deferred.
func (b *Broker) Recover(err *error) {
	if value := recover(); value != nil {
		*err = b.Recovered(value)
	}
}

// reasons classifies the errors of the packages behind the broker.
var reasons = []struct {
	cause  error
	reason Reason
}{
	{hub.ErrSlowConsumer, SlowConsumer},
	{hub.ErrTooManySubscriptions, LimitReached},
	{hub.ErrGroupConflict, Conflict},
	{match.ErrTooComplex, TooLarge},
	{match.ErrCrowded, LimitReached},
	{durable.ErrInvalid, Invalid},
	{durable.ErrLimit, LimitReached},
	{durable.ErrFull, BacklogFull},
	{durable.ErrNotFound, NotFound},
	{durable.ErrConflict, Conflict},
	{durable.ErrReplaced, Replaced},
	{durable.ErrUnavailable, Unavailable},
	{cluster.ErrUnavailable, Unavailable},
}

// asRefusal is AsError for where any error at all must refuse.
func asRefusal(err error) *Error {
	if refusal := AsError(err); refusal != nil || err == nil {
		return refusal
	}
	return Errorf(Unavailable, "%v", err)
}

// AsError gives any error of the broker's methods its reason. It returns nil for
// one that is no refusal, such as the caller's own cancellation.
func AsError(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	for _, r := range reasons {
		if errors.Is(err, r.cause) {
			return &Error{Reason: r.reason, Detail: err.Error()}
		}
	}
	return nil
}
