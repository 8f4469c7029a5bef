package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pubsub/pubsub/client"
)

type subscribersCommand struct {
	tableFlags
	connectionFlags
}

func (cmd *subscribersCommand) Run(ctx context.Context) error {
	return cmd.withClient(func(c *client.Client) error {
		subscribers, err := c.Subscribers(ctx)
		if err != nil {
			return err
		}
		return printTable(cmd.Output, "ID\tCLIENT\tUSER\tADDRESS\tPROTOCOL\tBUFFERED\tCOUNT\tSUBSCRIPTIONS", subscribers, subscriberRowOf)
	})
}

type subscriberRow struct {
	ID                uint64     `json:"id"`
	Client            string     `json:"client"`
	User              string     `json:"user"`
	Address           string     `json:"address"`
	Protocol          string     `json:"protocol"`
	BufferedBytes     int64      `json:"buffered_bytes"`
	SubscriptionCount int        `json:"subscription_count"`
	Subscriptions     []topicRow `json:"subscriptions"`
}

type topicRow struct {
	Channel string `json:"channel,omitempty"`
	Pattern string `json:"pattern,omitempty"`
	Group   string `json:"group,omitempty"`
}

func subscriberRowOf(s client.SubscriberStatus) (object any, fields []string) {
	row := subscriberRow{s.ID, s.Client, s.User, s.Address, s.Protocol, s.BufferedBytes, s.TopicCount, []topicRow{}}
	fields = []string{
		strconv.FormatUint(s.ID, 10), s.Client, s.User, s.Address, s.Protocol,
		strconv.FormatInt(s.BufferedBytes, 10), strconv.Itoa(s.TopicCount),
	}
	for _, topic := range s.Topics {
		held, field := topicRow{Channel: topic.Name()}, "channel="
		if topic.IsPattern() {
			held, field = topicRow{Pattern: topic.Name()}, "pattern="
		}
		fields = append(fields, field+topic.Name())
		if held.Group = topic.Group(); held.Group != "" {
			fields = append(fields, "group="+held.Group)
		}
		row.Subscriptions = append(row.Subscriptions, held)
	}
	return row, fields
}

type healthCommand struct {
	Timeout time.Duration `default:"3s" help:"How long to wait for the answer."`
	connectionFlags
}

func (cmd *healthCommand) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cmd.Timeout)
	defer cancel()
	cmd.Token = "" // a health check needs none
	return cmd.withClient(func(c *client.Client) error {
		err := c.Health(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("no answer from %s within %s", cmd.Server, cmd.Timeout)
		}
		if err != nil {
			return err
		}
		return printRow("SERVING")
	})
}
