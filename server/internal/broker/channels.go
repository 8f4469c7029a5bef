package broker

import (
	"iter"
	"slices"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
	"github.com/pubsub/pubsub/server/auth"
)

// MaxCountedChannels is the most that one call may count.
const MaxCountedChannels = 1000

// A directory answers the PUBSUB queries: a hub, or its whole cluster.
type directory interface {
	Names(hub.Kind) iter.Seq2[string, int]
	CountSubscribers(channel string) int
	CountPatterns() int
}

// directory returns what answers queries, and the user who asks.
func (c *Caller) directory() (directory, *auth.User, *Error) {
	user, err := c.user()
	if err != nil {
		return nil, nil, err
	}
	term, err := c.broker.term()
	if term == nil {
		return c.broker.hub, user, err
	}
	return term, user, nil
}

// ListChannels returns one page of the channels that have a subscriber and that
// the caller may read, and the token of the next page if there is one.
func (c *Caller) ListChannels(page Page) (channels []string, next string, err error) {
	directory, user, refusal := c.directory()
	if refusal != nil {
		return nil, "", refusal
	}
	cursor, err := page.cursor()
	if err != nil {
		return nil, "", err
	}
	all := c.broker.channelLists.find(cursor, user)
	fresh := all == nil
	if fresh {
		names := sorters.Get().(*sorter)
		for channel := range directory.Names(hub.Channel) {
			if channel > cursor.after && cursor.matches(channel) && user.May(auth.Subscribe, channel) {
				names.add(channel)
			}
		}
		all = names.finish()
	}
	start, _ := slices.BinarySearch(all, cursor.after+"\x00")
	end := start + fit(cursor, all[start:], func(name *string) int { return len(*name) + 3 })
	if end < len(all) {
		if fresh {
			c.broker.channelLists.keep(cursor, user, all)
		}
		next = cursor.tokenAfter(all[end-1])
	}
	return all[start:end], next, nil
}

// CountSubscribers counts each channel's subscribers, patterns left aside. A
// channel that the caller may not read has none.
func (c *Caller) CountSubscribers(channels []string) ([]int, error) {
	directory, user, refusal := c.directory()
	if refusal != nil {
		return nil, refusal
	}
	if len(channels) > MaxCountedChannels {
		return nil, Errorf(TooLarge, "%d channels to count; the limit is %d", len(channels), MaxCountedChannels)
	}
	counts := make([]int, len(channels))
	for i, channel := range channels {
		if err := checkName("channel name", channel); err != nil {
			return nil, err
		}
		if user.May(auth.Subscribe, channel) {
			counts[i] = directory.CountSubscribers(channel)
		}
	}
	return counts, nil
}

// CountPatterns counts the distinct patterns in use that the caller may read.
func (c *Caller) CountPatterns() (count int, err error) {
	directory, user, refusal := c.directory()
	if refusal != nil {
		return 0, refusal
	}
	if user == nil {
		return directory.CountPatterns(), nil
	}
	for pattern := range directory.Names(hub.Pattern) {
		if user.MaySubscribePattern(match.Outline(pattern)) {
			count++
		}
	}
	return count, nil
}
