package main

import (
	"cmp"
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/pubsub/pubsub/client"
)

type consumeCommand struct {
	outputFlags
	Consumer string `placeholder:"NAME" help:"Take over at once from a consumer of the same name."`
	Window   int    `placeholder:"N" help:"The most unacknowledged messages to hold (default: 16384, or 1 if the durable has an ack timeout)."`
	durableFlags
	connectionFlags
}

func (consumeCommand) Help() string {
	return "With --channel or --pattern, the durable is created if it is absent. A message is acknowledged once it is synced to a file, read from a pipe, or else written out."
}

func (cmd *consumeCommand) Run(ctx context.Context) error {
	// A closed pipe must not kill the process: that would count against a message.
	signal.Ignore(syscall.SIGPIPE)
	out := newHandover(ctx, cmd.Output)
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	var printed uint
	var failure error
	handle := func(_ context.Context, m client.Message) error {
		failure = out.message(&m)
		// Once stopped, an error counts no failure against the message.
		if printed++; printed == cmd.Count || failure != nil {
			stop()
		}
		return failure
	}
	options := []client.ConsumeOption{
		client.WithWindow(cmd.Window),
		client.WithFlush(out.flush),
		client.OnAttach(func(status client.DurableStatus) {
			notef("attached to %q, which has a backlog of %d", status.Name, status.Backlog)
		}),
		client.OnDropped(func(count int64) { notef("the durable was full; oldest messages dropped: %d", count) }),
	}
	if cmd.Consumer != "" {
		options = append(options, client.WithConsumerName(cmd.Consumer))
	}
	return cmd.withClient(func(c *client.Client) error {
		err := c.Consume(ctx, cmd.durable(), handle, options...)
		if errors.Is(err, context.Canceled) {
			err = nil // the count or a signal, and a clean detach
		}
		return cmp.Or(err, failure, out.write()) // which ends the last line, whatever happened
	})
}
