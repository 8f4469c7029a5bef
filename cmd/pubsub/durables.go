package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/pubsub/pubsub/client"
)

// durableFlags describe a durable. They read no variables, so that a stray one
// cannot change what a durable keeps.
type durableFlags struct {
	Name        string        `arg:"" help:"The durable's name."`
	Channel     []string      `group:"Durable" env:"-" short:"c" sep:"none" placeholder:"NAME" help:"Keep this channel's messages; may be repeated."`
	Pattern     []string      `group:"Durable" env:"-" short:"p" sep:"none" placeholder:"GLOB" help:"Keep the messages of channels that match; may be repeated."`
	MaxBytes    byteSize      `group:"Durable" env:"-" placeholder:"SIZE" help:"The most that the queue holds, such as 64MiB (default: the server's limit)."`
	DropOldest  bool          `group:"Durable" env:"-" help:"When full, drop the oldest messages instead of refusing publishes."`
	MaxFailures int           `group:"Durable" env:"-" placeholder:"N" help:"Move a message to <name>.dead after N failures."`
	AckTimeout  time.Duration `group:"Durable" env:"-" placeholder:"DURATION" help:"Fail a message that a consumer has held this long, such as 30s."`
}

func (f *durableFlags) durable() client.Durable {
	return client.Durable{
		Name: f.Name, Channels: f.Channel, Patterns: f.Pattern, MaxBytes: int64(f.MaxBytes),
		DropOldest: f.DropOldest, MaxFailures: f.MaxFailures, AckTimeout: f.AckTimeout,
	}
}

type durablesCommand struct {
	List   listDurablesCommand  `cmd:"" help:"List durables and their backlogs."`
	Put    putDurableCommand    `cmd:"" help:"Create a durable, or replace all its settings and keep its queue."`
	Delete deleteDurableCommand `cmd:"" help:"Remove a durable and its queue."`
}

type listDurablesCommand struct {
	tableFlags
	connectionFlags
	Pattern string `arg:"" optional:"" help:"List only the durables whose names match this glob."`
}

func (cmd *listDurablesCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error {
		durables, err := c.Durables(ctx, cmd.Pattern)
		if err != nil {
			return err
		}
		return printTable(cmd.Output, durableHeading, durables, durableRowOf)
	})
}

type putDurableCommand struct {
	tableFlags
	durableFlags
	connectionFlags
}

func (cmd *putDurableCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error {
		status, err := c.PutDurable(ctx, cmd.durable())
		if err != nil {
			return err
		}
		return printTable(cmd.Output, durableHeading, []client.DurableStatus{status}, durableRowOf)
	})
}

type deleteDurableCommand struct {
	connectionFlags
	Name string `arg:"" help:"The durable's name."`
}

func (cmd *deleteDurableCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error { return c.DeleteDurable(ctx, cmd.Name) })
}

const durableHeading = "NAME\tBACKLOG\tBYTES\tCONSUMERS\tSETTINGS"

type durableRow struct {
	Name         string   `json:"name"`
	Backlog      int64    `json:"backlog"`
	BacklogBytes int64    `json:"backlog_bytes"`
	Consumers    int      `json:"consumers"`
	Channels     []string `json:"channels,omitempty"`
	Patterns     []string `json:"patterns,omitempty"`
	MaxBytes     int64    `json:"max_bytes,omitempty"`
	DropOldest   bool     `json:"drop_oldest,omitempty"`
	MaxFailures  int      `json:"max_failures,omitempty"`
	AckTimeout   string   `json:"ack_timeout,omitempty"`
}

func durableRowOf(d client.DurableStatus) (object any, fields []string) {
	row := durableRow{
		Name: d.Name, Backlog: d.Backlog, BacklogBytes: d.BacklogBytes, Consumers: d.Consumers, Channels: d.Channels,
		Patterns: d.Patterns, MaxBytes: d.MaxBytes, DropOldest: d.DropOldest, MaxFailures: d.MaxFailures,
	}
	fields = []string{d.Name, strconv.FormatInt(d.Backlog, 10), strconv.FormatInt(d.BacklogBytes, 10), strconv.Itoa(d.Consumers)}
	for _, channel := range d.Channels {
		fields = append(fields, "channel="+channel)
	}
	for _, pattern := range d.Patterns {
		fields = append(fields, "pattern="+pattern)
	}
	if d.MaxBytes > 0 {
		fields = append(fields, fmt.Sprint("max-bytes=", d.MaxBytes))
	}
	if d.DropOldest {
		fields = append(fields, "drop-oldest")
	}
	if d.MaxFailures > 0 {
		fields = append(fields, fmt.Sprint("max-failures=", d.MaxFailures))
	}
	if d.AckTimeout > 0 {
		row.AckTimeout = d.AckTimeout.String()
		fields = append(fields, "ack-timeout="+row.AckTimeout)
	}
	return row, fields
}
