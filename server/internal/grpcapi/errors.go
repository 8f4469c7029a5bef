package grpcapi

import (
	"context"
	"errors"
	"io"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// maxStatusBytes keeps a status, which travels twice and escaped, within the 8 KiB of
// metadata that most gRPC clients accept.
const maxStatusBytes = 1400

var statusCodes = map[broker.Reason]codes.Code{
	broker.Invalid:         codes.InvalidArgument,
	broker.TooLarge:        codes.InvalidArgument,
	broker.LimitReached:    codes.ResourceExhausted,
	broker.SlowConsumer:    codes.ResourceExhausted,
	broker.ShuttingDown:    codes.Unavailable,
	broker.Unauthenticated: codes.Unauthenticated,
	broker.Denied:          codes.PermissionDenied,
	broker.BacklogFull:     codes.ResourceExhausted,
	broker.NotFound:        codes.NotFound,
	broker.Conflict:        codes.FailedPrecondition,
	broker.Replaced:        codes.Aborted,
	broker.Unavailable:     codes.Unavailable,
}

func reasonOf(refusal *broker.Error) pubsubv1.Reason {
	return pubsubv1.Reason(pubsubv1.Reason_value[string(refusal.Reason)])
}

// finish turns a handler's result into the status of its call. A refusal gets its
// reason as a detail and, for clients that cannot decode those, as a trailer.
func finish(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	if errors.Is(err, broker.ErrInternal) {
		return status.Error(codes.Internal, err.Error())
	}
	refusal := broker.AsError(err)
	if refusal == nil {
		if _, ok := status.FromError(err); ok {
			return err
		}
		return status.FromContextError(err).Err()
	}
	detail := refusal.Detail
	if len(detail) > maxStatusBytes {
		// The start names the cause, and the end the limit.
		detail = strings.ToValidUTF8(detail[:maxStatusBytes/2]+"…"+detail[len(detail)-maxStatusBytes/2:], "")
	}
	// These fail only if the call has already ended, or the code is OK.
	_ = grpc.SetTrailer(ctx, metadata.Pairs("pubsub-reason", string(refusal.Reason)))
	detailed, _ := status.New(statusCodes[refusal.Reason], detail).
		WithDetails(&errdetails.ErrorInfo{Reason: string(refusal.Reason), Domain: "pubsub"})
	return detailed.Err()
}

// unreadable refuses what the codec could not accept.
func unreadable(err error) *broker.Error {
	if errors.Is(err, wire.ErrTooMany) {
		return broker.Errorf(broker.TooLarge, "%v", err)
	}
	return broker.Errorf(broker.Invalid, "%v", err)
}
