package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
)

// Both the connection and each stream on it are retried at this pace.
const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// A session is work that outlives the streams that carry it.
type session interface {
	// converse uses one stream, which ends with ctx, until it fails. It calls
	// cancel before it waits for any goroutine of its own. It reports whether the
	// server accepted the session on this stream.
	converse(ctx context.Context, cancel context.CancelFunc, stream grpc.ClientStream) (accepted bool, err error)
	// interrupted says that the stream has failed and another will follow.
	interrupted(cause error)
}

// errStartOver is how a session asks for a new stream when nothing has failed.
var errStartOver = errors.New("the session needs a new stream")

// sustain runs s on one stream of method after another, and returns why it cannot
// go on. Until a server has accepted s once, each node gets one try, so that a
// wrong address shows at once.
func (c *Client) sustain(ctx context.Context, method string, s session) error {
	established, tries, backoff := false, 0, minBackoff
	for {
		// With several nodes, waiting for one would miss the return of another.
		accepted, err := c.attempt(ctx, method, s, grpc.WaitForReady(established && c.nodes.count() == 1))
		if accepted {
			established, backoff = true, minBackoff
		}
		if errors.Is(err, errStartOver) {
			continue
		}
		if !transient(err) {
			return err
		}
		if !established {
			if tries++; tries == c.nodes.count() || !unavailable(err) {
				return err
			}
			continue
		}
		s.interrupted(err)
		if accepted {
			c.onDisconnect(err)
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff)):
			backoff = min(2*backoff, maxBackoff)
		case <-ctx.Done():
			return c.explain(ctx, ctx.Err())
		}
	}
}

func (c *Client) attempt(ctx context.Context, method string, s session, opt grpc.CallOption) (accepted bool, err error) {
	streamCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	node := c.nodes.pick(ctx)
	stream, err := c.openStream(streamCtx, node, method, opt)
	if err == nil {
		accepted, err = s.converse(streamCtx, cancel, stream)
	}
	err = c.explain(ctx, err)
	c.nodes.leaveAfter(err, node)
	return accepted, err
}

// A finalError ends a session whatever its reason.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// transient reports whether a new stream may succeed where one ended with err.
func transient(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if _, final := errors.AsType[finalError](err); final || !ok {
		return false
	}
	switch e.Reason {
	case ReasonUnavailable, ReasonShuttingDown, ReasonSlowConsumer, ReasonLimitReached:
		return true
	default:
		return false
	}
}
