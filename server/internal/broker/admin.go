package broker

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

// maxListedTopics is how many of one subscriber's subscriptions are shown.
const maxListedTopics = 100

// An Admin is a caller who sees the whole server, whatever their other grants.
// It stands for one request: get a new one for the next.
type Admin struct {
	broker *Broker
}

// Admin refuses a caller who lacks the admin right.
func (c *Caller) Admin() (Admin, error) {
	user, err := c.user()
	if err != nil {
		return Admin{}, err
	}
	if user != nil && !user.Admin() {
		return Admin{}, Errorf(Denied, "user %q is not an admin", user.Name())
	}
	return Admin{c.broker}, nil
}

// SubscriberInfo describes a subscriber.
type SubscriberInfo struct {
	Peer
	ID            uint64
	User          string
	BufferedBytes int
	// Count is the number of its subscriptions, and Topics is some of them.
	Count  int
	Topics []hub.Topic

	live *hub.Subscriber
}

func (b *Broker) subscribers(yield func(*Subscriber) bool) {
	for _, session := range b.sessions.all() {
		if s, ok := session.(*Subscriber); ok && !yield(s) {
			return
		}
	}
}

// ListSubscribers returns one page of the subscribers that hold a subscription,
// furthest behind first, and the token of the next page if there is one.
func (a Admin) ListSubscribers(page Page) (subscribers []SubscriberInfo, next string, err error) {
	cursor, err := page.cursor()
	if err != nil {
		return nil, "", err
	}
	order := func(a, b SubscriberInfo) int {
		return cmp.Or(cmp.Compare(b.BufferedBytes, a.BufferedBytes), cmp.Compare(a.ID, b.ID))
	}
	all := a.broker.subscriberLists.get(cursor, nil, func() (all []SubscriberInfo) {
		for s := range a.broker.subscribers {
			if count := s.Count(); count > 0 {
				all = append(all, SubscriberInfo{
					Peer: *s.peer.Load(), ID: s.id, User: s.caller.Name(), BufferedBytes: s.live.Backlog(), Count: count, live: s.live,
				})
			}
		}
		slices.SortFunc(all, order)
		return all
	})
	if cursor.after != "" {
		var last SubscriberInfo
		if _, err := fmt.Sscan(cursor.after, &last.BufferedBytes, &last.ID); err != nil {
			return nil, "", errPageToken
		}
		last.ID++
		start, _ := slices.BinarySearchFunc(all, last, order)
		all = all[start:]
	}
	// Topics are fetched as entries are measured, and so only for this page.
	subscribers, next = cut(cursor, slices.Clone(all), func(s *SubscriberInfo) int {
		s.Topics = s.live.Topics()
		slices.SortFunc(s.Topics, func(a, b hub.Topic) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
		s.Topics = slices.Clone(s.Topics[:min(len(s.Topics), maxListedTopics)])
		size := 100 + len(s.Client) + len(s.User) + len(s.Address)
		for _, topic := range s.Topics {
			size += 10 + len(topic.Name) + len(topic.Group)
		}
		return size
	}, func(s *SubscriberInfo) string { return fmt.Sprint(s.BufferedBytes, s.ID) })
	return subscribers, next, nil
}

// Names yields each of this server's channels, or patterns, with the number of its
// subscribers, in no order.
func (a Admin) Names(kind hub.Kind) iter.Seq2[string, int] { return a.broker.hub.Names(kind) }

// Durables describes every durable, in order of name.
func (a Admin) Durables(ctx context.Context) ([]durable.Status, error) {
	store := a.broker.config.Store
	if store == nil {
		return nil, nil
	}
	return store.List(ctx, "", store.Stats().Durables+1, nil)
}
