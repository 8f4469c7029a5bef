package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"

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
	var all []SubscriberInfo
	start := 0
	if page.Token == "" {
		all = a.broker.describeSubscribers()
	} else {
		all = a.broker.subscriberLists.find(cursor, nil)
		if start, err = strconv.Atoi(cursor.after); err != nil || start < 0 || start >= len(all) {
			return nil, "", Errorf(Invalid, "the page token is unknown or has expired; list again from the start")
		}
	}
	subscribers = detail(cursor, all[start:])
	if end := start + len(subscribers); end < len(all) {
		if page.Token == "" {
			a.broker.subscriberLists.keep(cursor, nil, all)
		}
		next = cursor.tokenAfter(strconv.Itoa(end))
	}
	return subscribers, next, nil
}

// FurthestBehind is the start of ListSubscribers, for one who wants no further page.
func (a Admin) FurthestBehind(count int) []SubscriberInfo {
	return detail(&cursor{size: count}, a.broker.describeSubscribers())
}

// detail returns the first of all that fill a page, with their topics.
func detail(c *cursor, all []SubscriberInfo) []SubscriberInfo {
	page := slices.Clone(all[:min(len(all), c.size)])
	return page[:fit(c, page, func(s *SubscriberInfo) int {
		s.Topics = s.live.SomeTopics(maxListedTopics)
		slices.SortFunc(s.Topics, func(a, b hub.Topic) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
		size := 100 + len(s.Client) + len(s.User) + len(s.Address)
		for _, topic := range s.Topics {
			size += 10 + len(topic.Name) + len(topic.Group)
		}
		return size
	})]
}

func (b *Broker) describeSubscribers() (all []SubscriberInfo) {
	for s := range b.subscribers {
		if count := s.Count(); count > 0 {
			all = append(all, SubscriberInfo{
				Peer: *s.peer.Load(), ID: s.id, User: s.caller.Name(), BufferedBytes: s.live.Backlog(), Count: count, live: s.live,
			})
		}
	}
	slices.SortFunc(all, func(a, b SubscriberInfo) int {
		return cmp.Or(cmp.Compare(b.BufferedBytes, a.BufferedBytes), cmp.Compare(a.ID, b.ID))
	})
	return all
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
