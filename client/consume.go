package client

import (
	"context"
	"crypto/rand"
	"log/slog"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

const (
	// defaultWindow keeps a quick handler from waiting for its acks to make room
	// (BenchmarkConsume). The server also limits a window to 16 MiB.
	defaultWindow = 16_384
	maxWindow     = 65_536
)

// A ConsumeOption changes how [Client.Consume] works.
type ConsumeOption func(*consumeSettings)

type consumeSettings struct {
	name        string
	concurrency int
	window      int // 0 leaves it to windowFor
	flush       func() error
	onAttach    func(DurableStatus)
	onDropped   func(count int64)
}

// WithConcurrency handles up to n messages at once, and so in no fixed order.
func WithConcurrency(n int) ConsumeOption { return func(s *consumeSettings) { s.concurrency = n } }

// WithWindow sets how many unacknowledged messages the consumer may hold, up to
// 65,536. A small window shares slow work more evenly between consumers.
//
// The default, which 0 selects, is 16,384. For a durable with an AckTimeout it is
// the concurrency, because the timeout also runs while a message waits its turn.
func WithWindow(n int) ConsumeOption { return func(s *consumeSettings) { s.window = n } }

// WithConsumerName takes over at once from any consumer of the durable that has the
// same name, which ends with [ReasonReplaced]. The default is a random name.
func WithConsumerName(name string) ConsumeOption { return func(s *consumeSettings) { s.name = name } }

// WithFlush is for a handler that buffers its work. A message is acknowledged only
// after a call of flush that began after its handler returned. Handlers go on
// meanwhile, on other goroutines. An error from flush ends [Client.Consume].
func WithFlush(flush func() error) ConsumeOption { return func(s *consumeSettings) { s.flush = flush } }

// OnAttach has report called each time the consumer has attached, before any message
// of that stream is handled. The durable is on disk by then.
func OnAttach(report func(DurableStatus)) ConsumeOption {
	return func(s *consumeSettings) { s.onAttach = report }
}

// OnDropped has report told how many messages DropOldest has discarded, before any
// later message is handled. Earlier ones may be being handled. The default logs a
// warning with [slog].
func OnDropped(report func(count int64)) ConsumeOption {
	return func(s *consumeSettings) { s.onDropped = report }
}

func (s *consumeSettings) check() *Error {
	switch {
	case s.concurrency < 1 || s.concurrency > maxWindow:
		return errorf(ReasonInvalid, "the concurrency is %d; it must be from 1 to %d", s.concurrency, maxWindow)
	case s.window < 0 || s.window > maxWindow:
		return errorf(ReasonInvalid, "the window is %d; it must be from 1 to %d", s.window, maxWindow)
	}
	return checkName("consumer name", s.name)
}

func (s *consumeSettings) windowFor(d *pubsubv1.Durable) int32 {
	switch {
	case s.window > 0:
		return int32(s.window)
	case d.GetAckTimeout().AsDuration() > 0:
		return int32(s.concurrency)
	}
	return int32(max(defaultWindow, s.concurrency))
}

// Consume calls handler with each message of a durable, by default one at a time, in
// order and on the calling goroutine. Returning nil acknowledges the message. An
// error has it delivered again after a backoff, while later ones go on. A panic is
// not recovered, and acknowledges nothing. Delivery is at least once.
//
// With channels or patterns, d is created if it is absent. If it exists, whatever is
// set in d must agree with it.
//
// Consume reconnects as a [Subscription] does. When ctx ends, it waits for the
// handlers that are running and has the server save every acknowledgement. It then
// returns the error of ctx, or another if the server did not confirm that.
//
// A handler's context ends with ctx, or with the stream that brought its message.
// An error that it returns after that counts no failure against the message.
func (c *Client) Consume(ctx context.Context, d Durable, handler Handler, opts ...ConsumeOption) error {
	settings := consumeSettings{
		name: rand.Text(), concurrency: 1,
		flush:    func() error { return nil },
		onAttach: func(DurableStatus) {},
		onDropped: func(count int64) {
			slog.WarnContext(ctx, "a full durable dropped its oldest messages", "durable", d.Name, "count", count)
		},
	}
	for _, opt := range opts {
		opt(&settings)
	}
	if err := settings.check(); err != nil {
		return err
	}
	durable, invalid := d.encode()
	if invalid != nil {
		return invalid
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	// A stream outlives ctx, to detach.
	lifetime, abandon := context.WithCancel(c.ctx)
	defer abandon()
	k := &consumer{
		consumeSettings: settings, client: c, ctx: ctx, handler: handler, abandon: abandon,
		attach: &pubsubv1.Attach{Durable: durable, Consumer: settings.name, MaxInFlight: settings.windowFor(durable)},
	}
	k.watchContext()
	defer func() { k.stopWatching() }()
	err := c.sustain(lifetime, pubsubv1.Durables_Consume_FullMethodName, k)
	if final, ok := err.(finalError); ok { //nolint:errorlint // only the outermost layer is ours to remove
		return final.error
	}
	if lifetime.Err() != nil {
		return c.explain(ctx, err)
	}
	return err
}
