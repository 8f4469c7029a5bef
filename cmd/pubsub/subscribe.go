package main

import (
	"context"
	"errors"

	"github.com/pubsub/pubsub/client"
)

type subscribeFlags struct {
	outputFlags
	Group string `short:"g" placeholder:"NAME" help:"Join a queue group: each message goes to one of its members."`
	connectionFlags
}

type subscribeCommand struct {
	subscribeFlags
	Channels []string `arg:"" name:"channel" help:"Channel names, taken literally."`
}

func (s *subscribeCommand) Run(ctx context.Context) error {
	return s.listen(ctx, s.Channels, client.Channel)
}

type psubscribeCommand struct {
	subscribeFlags
	Patterns []string `arg:"" name:"pattern" help:"Redis globs, such as 'news.*'; quote them from the shell."`
}

func (s *psubscribeCommand) Run(ctx context.Context) error {
	return s.listen(ctx, s.Patterns, client.Pattern)
}

// listen subscribes to the topics of names, and prints events until the count is
// reached or ctx ends.
func (f *subscribeFlags) listen(ctx context.Context, names []string, topicOf func(string) client.Topic) error {
	topics := make([]client.Topic, len(names))
	for i, name := range names {
		topics[i] = topicOf(name).InGroup(f.Group)
	}
	return f.withClient(func(c *client.Client) error {
		subscription, err := c.Subscribe(ctx, topics...)
		if err != nil {
			return err
		}
		defer subscription.Close()

		out := newPrinter(f.Output)
		distinct := make(map[client.Topic]bool)
		for _, topic := range topics {
			distinct[topic] = true
			out.confirmation(topic, len(distinct))
		}
		if err := out.flush(); err != nil {
			return err
		}
		err = printMessages(ctx, subscription, out, f.Count)
		// A failed write is both the loop's error and the flush's.
		if flushErr := out.flush(); flushErr != nil {
			return flushErr
		}
		return err
	})
}

func printMessages(ctx context.Context, subscription *client.Subscription, out *printer, limit uint) error {
	var printed uint
	for message, err := range subscription.Messages(ctx) {
		switch {
		case err == nil:
			out.message(&message)
			if printed++; printed == limit {
				return nil
			}
			// Under load, one write carries many messages; none waits for a later one.
			if subscription.Buffered() == 0 {
				if err := out.flush(); err != nil {
					return err
				}
			}
		case errors.Is(err, client.ErrGap):
			if err := out.flush(); err != nil {
				return err
			}
			notef("subscribed again; %v", err)
		case ctx.Err() != nil:
			return nil // a signal is the usual way to stop
		default:
			return err
		}
	}
	return nil
}
