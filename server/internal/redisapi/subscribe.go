package redisapi

import (
	"slices"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/internal/broker"
)

// kindOf tells PSUBSCRIBE and PUNSUBSCRIBE from their plain forms.
func kindOf(command []byte) hub.Kind {
	if lower(command[0]) == 'p' {
		return hub.Pattern
	}
	return hub.Channel
}

// subscribe refuses all of its names if one is not allowed, as Redis does.
func (c *connection) subscribe(args [][]byte) error {
	topics := make([]hub.Topic, len(args)-1)
	for i, name := range args[1:] {
		topics[i] = hub.Topic{Kind: kindOf(args[0]), Name: string(name)}
		if refusal := c.caller.CheckTopic(topics[i]); refusal != nil {
			return refusal
		}
	}
	return c.changeSubscriptions(len(topics), func(s *broker.Subscriber, i int) *broker.Error {
		return s.Subscribe(topics[i])
	})
}

func (c *connection) unsubscribe(args [][]byte) error {
	kind, names := kindOf(args[0]), args[1:]
	return c.changeSubscriptions(max(len(names), 1), func(s *broker.Subscriber, i int) *broker.Error {
		if len(names) == 0 {
			s.UnsubscribeAll(kind)
			return nil
		}
		return s.Unsubscribe(kind, string(names[i]))
	})
}

// changeSubscriptions makes count changes, which the hub confirms. It stops at a
// refusal, since clients take an error for the last reply to a command.
func (c *connection) changeSubscriptions(count int, change func(s *broker.Subscriber, i int) *broker.Error) error {
	if c.sender == nil && !c.startSender() {
		return nil
	}
	c.flush()
	subscriber := c.sender.subscriber
	defer func() { c.subscriptions = subscriber.Count() }()
	for i := range count {
		if refusal := change(subscriber, i); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (c *connection) listChannels(args [][]byte) error {
	var page broker.Page
	switch {
	case len(args) > 3:
		return errSubcommandArity("PUBSUB", args[1])
	case len(args) == 3:
		// To the broker, no pattern means every channel.
		if page.Pattern = string(args[2]); page.Pattern == "" {
			c.replies.array(0)
			return nil
		}
	}
	var all []string
	for more := true; more; more = page.Token != "" {
		channels, next, err := c.caller.ListChannels(page)
		if err != nil {
			return err
		}
		all, page.Token = append(all, channels...), next
	}
	c.replies.array(len(all))
	c.replies.bulk(all...)
	return nil
}

func (c *connection) countSubscribers(args [][]byte) error {
	channels := make([]string, len(args)-2)
	for i, channel := range args[2:] {
		channels[i] = string(channel)
	}
	var all []int
	for some := range slices.Chunk(channels, broker.MaxCountedChannels) {
		counts, err := c.caller.CountSubscribers(some)
		if err != nil {
			return err
		}
		all = append(all, counts...)
	}
	c.replies.array(2 * len(channels))
	for i, channel := range channels {
		c.replies.bulk(channel)
		c.replies.integer(all[i])
	}
	return nil
}

func (c *connection) countPatterns([][]byte) error {
	count, err := c.caller.CountPatterns()
	if err == nil {
		c.replies.integer(count)
	}
	return err
}
