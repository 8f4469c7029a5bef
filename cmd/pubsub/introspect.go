package main

import (
	"context"
	"strconv"

	"github.com/pubsub/pubsub/client"
)

type channelsCommand struct {
	connectionFlags
	Pattern string `arg:"" optional:"" help:"List only the channels that match this glob."`
}

func (cmd *channelsCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error {
		channels, err := c.Channels(ctx, cmd.Pattern)
		if err != nil {
			return err
		}
		out := newPrinter(formatText)
		for _, channel := range channels {
			out.row(channel)
		}
		return out.flush()
	})
}

type numsubCommand struct {
	connectionFlags
	Channels []string `arg:"" name:"channel" help:"Channel names, taken literally."`
}

func (cmd *numsubCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error {
		counts, err := c.CountSubscribers(ctx, cmd.Channels...)
		if err != nil {
			return err
		}
		out := newPrinter(formatText)
		for i, count := range counts {
			out.row(cmd.Channels[i], strconv.Itoa(count))
		}
		return out.flush()
	})
}

type numpatCommand struct {
	connectionFlags
}

func (cmd *numpatCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error {
		count, err := c.CountPatterns(ctx)
		if err != nil {
			return err
		}
		return printRow(strconv.Itoa(count))
	})
}
