package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

var (
	// ErrGap reports that messages may be missing at this place in a
	// subscription, which is whole again and carries on. Test for it with
	// [errors.Is]: it comes joined to the [*Error] that caused it.
	ErrGap = errors.New("messages may have been missed")

	// ErrClearToken is why [New] refuses a token without TLS beyond loopback.
	ErrClearToken = errors.New("the token would travel in the clear")

	// ErrClosed reports the use of a closed client, publisher or subscription.
	ErrClosed = errors.New("the client, publisher or subscription is closed")
)

// A Reason is the kind of an [Error]. Its value is its name in the gRPC API.
type Reason string

// The reasons. A newer server may give others.
const (
	ReasonUnspecified     Reason = "REASON_UNSPECIFIED"     // the answer was not that of a pubsub server
	ReasonInvalid         Reason = "REASON_INVALID"         // a bad name, or a request that makes no sense
	ReasonTooLarge        Reason = "REASON_TOO_LARGE"       // over a size limit
	ReasonLimitReached    Reason = "REASON_LIMIT_REACHED"   // too many subscriptions, streams or publishes
	ReasonSlowConsumer    Reason = "REASON_SLOW_CONSUMER"   // the subscriber fell too far behind
	ReasonShuttingDown    Reason = "REASON_SHUTTING_DOWN"   // the server is stopping
	ReasonUnauthenticated Reason = "REASON_UNAUTHENTICATED" // credentials are missing, wrong or revoked
	ReasonDenied          Reason = "REASON_DENIED"          // this user may not do that
	ReasonBacklogFull     Reason = "REASON_BACKLOG_FULL"    // a durable or the disk is full
	ReasonNotFound        Reason = "REASON_NOT_FOUND"       // no such durable
	ReasonConflict        Reason = "REASON_CONFLICT"        // it exists with other settings
	ReasonReplaced        Reason = "REASON_REPLACED"        // a consumer of the same name took over
	ReasonUnavailable     Reason = "REASON_UNAVAILABLE"     // no answer; a publish's outcome is unknown
)

// An Error is a refusal, or a failure to reach the server.
type Error struct {
	Reason Reason
	// Detail says what was wrong, for people.
	Detail string
	// Position is set by [Publisher.Flush]: the refused message's place among all
	// that the publisher was given, from 1.
	Position int
}

func (e *Error) Error() string {
	text := e.Detail
	if text == "" {
		text = "refused with " + string(e.Reason)
	}
	if e.Position > 0 {
		return fmt.Sprintf("message %d: %s", e.Position, text)
	}
	return text
}

func errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// refusal converts a PublishFailure or a Rejection.
func refusal(r interface {
	GetReason() pubsubv1.Reason
	GetDetail() string
},
) *Error {
	return &Error{Reason: Reason(r.GetReason().String()), Detail: r.GetDetail()}
}

// reasonOfCode explains the statuses that gRPC or a proxy makes up by itself.
var reasonOfCode = map[codes.Code]Reason{
	codes.Unavailable:       ReasonUnavailable,
	codes.Internal:          ReasonUnavailable, // a reset stream
	codes.Canceled:          ReasonUnavailable,
	codes.DeadlineExceeded:  ReasonUnavailable,
	codes.Unknown:           ReasonUnavailable,
	codes.ResourceExhausted: ReasonTooLarge,
	codes.Unauthenticated:   ReasonUnauthenticated,
	codes.PermissionDenied:  ReasonDenied,
}

// explain turns the failure of a call made under ctx into this package's terms.
func (c *Client) explain(ctx context.Context, err error) error {
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.As(err, new(*Error)) || errors.As(err, new(finalError)) || errors.Is(err, errStartOver) {
		return err
	}
	if errors.Is(err, io.EOF) {
		return errorf(ReasonUnavailable, "server %s ended the stream", c.addr)
	}
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return &Error{Reason: Reason(info.GetReason()), Detail: s.Message()}
		}
	}
	if _, timed := ctx.Deadline(); timed && s.Code() == codes.DeadlineExceeded {
		return context.DeadlineExceeded // the server's timer fired before ours
	}
	reason, known := reasonOfCode[s.Code()]
	switch {
	case !known:
		reason = ReasonUnspecified
	case reason == ReasonUnavailable:
		return errorf(reason, "cannot reach a server at %s: %s", c.addr, s.Message())
	}
	return errorf(reason, "server %s: %s", c.addr, s.Message())
}
