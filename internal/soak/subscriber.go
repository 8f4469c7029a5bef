package soak

import (
	"slices"
	"sync"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

var (
	channels = slices.Concat(liveChannels, keptChannels, []string{floodChannel})
	patterns = []string{"live.*", "live.?", "live.[ac]*", "live.[^a]", "live.*b", "kept.*"}
	// Groups keep to a few topics, so that their members meet.
	groupChannels = []string{"live.a", "kept.a", floodChannel}
	groupPatterns = []string{"live.?"}
)

// lastToken is that of the ping after which a subscriber leaves.
const lastToken = "last"

// A subscriber is a protocol's way to subscribe. It is used as a [publisher] is.
type subscriber interface {
	command(history.Command)
	// events returns the next events, without their times.
	events() ([]history.Event, error)
}

func subscribe(s *session) error {
	sub, err := s.newSubscriber()
	if err != nil {
		return err
	}
	var reading sync.WaitGroup
	reading.Go(func() { s.end(s.read(sub)) })
	defer reading.Wait()
	send := func(c history.Command) {
		c.At = s.round.now()
		s.record.Commands = append(s.record.Commands, c)
		sub.command(c)
	}

	send(history.Command{Kind: history.Subscribe, Names: []string{floodChannel, "live.a"}})
	for s.pause(200 * time.Millisecond) {
		send(s.newCommand())
	}
	switch s.dice.IntN(6) {
	case 0:
		s.end(nil)
		return nil
	case 1: // leave with subscriptions held
	default:
		send(history.Command{Kind: history.Unsubscribe})
		send(history.Command{Kind: history.Punsubscribe})
	}
	send(history.Command{Kind: history.Ping, Names: []string{lastToken}})
	return nil
}

func (s *session) newSubscriber() (subscriber, error) {
	if s.protocol.listener() == "redis" {
		return s.dialRedis()
	}
	return s.newGRPCSubscriber()
}

func (s *session) read(sub subscriber) error {
	for {
		s.frozen.pass()
		events, err := sub.events()
		if err != nil {
			return err
		}
		now := s.round.now()
		for _, e := range events {
			e.At, s.record.Open = now, true
			if s.record.Events = append(s.record.Events, e); e.Kind == history.Ping && e.Name == lastToken {
				return nil
			}
		}
	}
}

func (s *session) newCommand() history.Command {
	names, add, remove := channels, history.Subscribe, history.Unsubscribe
	if s.group != "" {
		names = groupChannels
	}
	if s.dice.oneIn(3) {
		if names, add, remove = patterns, history.Psubscribe, history.Punsubscribe; s.group != "" {
			names = groupPatterns
		}
	}
	some := []string{pick(s.dice, names)}
	for s.dice.oneIn(3) {
		some = append(some, pick(s.dice, names))
	}
	switch roll := s.dice.IntN(40); {
	case roll == 0:
		return history.Command{Kind: add, Names: []string{overlongName}, Bad: true}
	case roll == 1:
		return history.Command{Kind: remove}
	case roll < 8:
		return history.Command{Kind: history.Ping, Names: []string{"ping"}}
	case roll < 24:
		return history.Command{Kind: remove, Names: some}
	case slices.Contains(some, history.Guarded):
		// By itself, since Redis refuses a command whole where gRPC refuses one name.
		return history.Command{Kind: add, Names: []string{history.Guarded}}
	default:
		return history.Command{Kind: add, Names: some}
	}
}
