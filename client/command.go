package client

import (
	"strings"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

type verb int

const (
	subscribe verb = iota
	unsubscribe
	// restore subscribes a new stream to topics that an earlier one held.
	restore
	// ping follows the restores: its answer shows that the stream is whole.
	ping
)

// A command is one SubscribeRequest. The server answers its topics in order.
type command struct {
	verb   verb
	topics []Topic // those still unanswered, all of one kind and group
	change *change // nil for restore and ping
}

// A change is one call of Subscribe or Unsubscribe.
type change struct {
	commands int // still unanswered
	refusals refusals
	done     chan struct{}
}

// commandsFor divides topics into commands that stay under a request's limits.
func commandsFor(v verb, topics []Topic, owner *change) []*command {
	var commands []*command
	filling := make(map[Topic]*command) // by kind and group
	for _, topic := range topics {
		if v == unsubscribe {
			topic.group = ""
		}
		if err := topic.check(); err != nil {
			owner.refusals.add(err)
			continue
		}
		// A name from a received message would keep that whole response alive.
		topic.name, topic.group = strings.Clone(topic.name), strings.Clone(topic.group)
		kind := topic
		kind.name = ""
		c := filling[kind]
		if c == nil || len(c.topics) == namesPerRequest {
			c = &command{verb: v, change: owner}
			filling[kind], commands = c, append(commands, c)
		}
		c.topics = append(c.topics, topic)
	}
	return commands
}

func (c *command) request() *pubsubv1.SubscribeRequest {
	request := new(pubsubv1.SubscribeRequest)
	if c.verb == ping {
		request.Command = &pubsubv1.SubscribeRequest_Ping{Ping: &pubsubv1.Ping{}}
		return request
	}
	names := make([]string, len(c.topics))
	for i, topic := range c.topics {
		names[i] = topic.name
	}
	group := c.topics[0].group
	switch pattern, leave := c.topics[0].pattern, c.verb == unsubscribe; {
	case pattern && leave:
		request.Command = &pubsubv1.SubscribeRequest_Punsubscribe{Punsubscribe: &pubsubv1.PatternList{Patterns: names}}
	case pattern:
		request.Command = &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: names, Group: group}}
	case leave:
		request.Command = &pubsubv1.SubscribeRequest_Unsubscribe{Unsubscribe: &pubsubv1.ChannelList{Channels: names}}
	default:
		request.Command = &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: names, Group: group}}
	}
	return request
}
