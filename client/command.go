package client

import (
	"slices"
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
	topics []Topic // those still unanswered, all channels or all patterns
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
	var channels, patterns []Topic
	for _, topic := range topics {
		if err := topic.check(); err != nil {
			owner.refusals.add(err)
			continue
		}
		// A name from a received message would keep that whole response alive.
		topic.name = strings.Clone(topic.name)
		if topic.pattern {
			patterns = append(patterns, topic)
		} else {
			channels = append(channels, topic)
		}
	}
	var commands []*command
	for _, kind := range [][]Topic{channels, patterns} {
		for chunk := range slices.Chunk(kind, namesPerRequest) {
			commands = append(commands, &command{verb: v, topics: chunk, change: owner})
		}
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
	switch pattern, leave := c.topics[0].pattern, c.verb == unsubscribe; {
	case pattern && leave:
		request.Command = &pubsubv1.SubscribeRequest_Punsubscribe{Punsubscribe: &pubsubv1.PatternList{Patterns: names}}
	case pattern:
		request.Command = &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: names}}
	case leave:
		request.Command = &pubsubv1.SubscribeRequest_Unsubscribe{Unsubscribe: &pubsubv1.ChannelList{Channels: names}}
	default:
		request.Command = &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: names}}
	}
	return request
}
