package cluster

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
)

// A table says which nodes have subscribers on each topic. It is not locked.
type table struct {
	channels map[string]*route
	patterns match.Index[*route]
}

// A route is the interests in one channel or pattern.
type route struct {
	plain  interest
	groups map[string]*interest
	// since numbers the announcement of this node's first plain subscriber.
	since uint64
}

// An interest is the nodes that hold one topic.
type interest struct {
	topic   hub.Topic
	holders []holder
	turn    atomic.Uint64
}

type holder struct {
	peer *peer // nil for this node
	standing
}

// A standing is what one node has on a topic.
type standing struct {
	subscribers int
	// A group's message goes to a node of the highest rank, by turns in proportion to
	// weight.
	rank, weight int
}

// The ranks, by the best that can be said of a node's members.
const (
	rankLeaving  = iota // they may unsubscribe at any moment
	rankStopping        // they will stay until the node has stopped
	rankLagging
	rankReady
)

func (t *table) route(kind hub.Kind, name string) *route {
	if kind == hub.Channel {
		return t.channels[name]
	}
	r, _ := t.patterns.Get(name)
	return r
}

// match appends the routes of a channel.
func (t *table) match(channel string, dst []*route) []*route {
	if r := t.channels[channel]; r != nil {
		dst = append(dst, r)
	}
	return t.patterns.Match(channel, dst)
}

// get returns a node's standing, which is zero if it has no subscriber.
func (t *table) get(p *peer, topic hub.Topic) standing {
	if r := t.route(topic.Kind, topic.Name); r != nil {
		in := &r.plain
		if topic.Group != "" {
			in = r.groups[topic.Group]
		}
		if in != nil {
			if i := in.index(p); i >= 0 {
				return in.holders[i].standing
			}
		}
	}
	return standing{}
}

func (t *table) set(p *peer, topic hub.Topic, s standing) error {
	r, err := t.findOrAdd(topic.Kind, topic.Name)
	if err != nil {
		return err
	}
	in := &r.plain
	if topic.Group != "" {
		if in = r.groups[topic.Group]; in == nil {
			if r.groups == nil {
				r.groups = map[string]*interest{}
			}
			in = &interest{topic: topic}
			r.groups[topic.Group] = in
		}
	}
	if i := in.index(p); i >= 0 {
		in.holders = slices.Delete(in.holders, i, i+1)
	}
	if s.subscribers > 0 {
		in.holders = append(in.holders, holder{p, s})
	} else if len(in.holders) == 0 {
		delete(r.groups, topic.Group)
	}
	if len(r.plain.holders)+len(r.groups) > 0 {
		return nil
	}
	if topic.Kind == hub.Pattern {
		t.patterns.Remove(topic.Name)
	} else if delete(t.channels, topic.Name); len(t.channels) == 0 {
		t.channels = nil
	}
	return nil
}

func (t *table) findOrAdd(kind hub.Kind, name string) (*route, error) {
	if r := t.route(kind, name); r != nil {
		return r, nil
	}
	r := &route{plain: interest{topic: hub.Topic{Kind: kind, Name: name}}}
	if kind == hub.Pattern {
		pattern, err := match.Compile(name)
		if err != nil {
			return nil, err
		}
		return r, t.patterns.Add(pattern, r, 0)
	}
	if t.channels == nil {
		t.channels = map[string]*route{}
	}
	t.channels[name] = r
	return r, nil
}

func (t *table) all(kind hub.Kind) iter.Seq[*route] {
	return func(yield func(*route) bool) {
		if kind == hub.Pattern {
			t.patterns.All()(func(_ *match.Pattern, r *route) bool { return yield(r) })
			return
		}
		for _, r := range t.channels {
			if !yield(r) {
				return
			}
		}
	}
}

// heldBy lists the topics on which a node has subscribers.
func (t *table) heldBy(p *peer) (topics []hub.Topic) {
	for _, kind := range []hub.Kind{hub.Channel, hub.Pattern} {
		for r := range t.all(kind) {
			for in := range r.interests {
				if in.index(p) >= 0 {
					topics = append(topics, in.topic)
				}
			}
		}
	}
	return topics
}

func (r *route) interests(yield func(*interest) bool) {
	if !yield(&r.plain) {
		return
	}
	for _, in := range r.groups {
		if !yield(in) {
			return
		}
	}
}

func (r *route) subscribers() (count int) {
	for in := range r.interests {
		for _, h := range in.holders {
			count += h.subscribers
		}
	}
	return count
}

func (in *interest) index(p *peer) int {
	return slices.IndexFunc(in.holders, func(h holder) bool { return h.peer == p })
}

// next picks the node for a group's next message.
func (in *interest) next() *peer {
	rank, total := rankLeaving, 0
	for _, h := range in.holders {
		if h.rank > rank {
			rank, total = h.rank, 0
		}
		if h.rank == rank {
			total += h.weight
		}
	}
	turn := int(in.turn.Add(1) % uint64(total))
	for _, h := range in.holders {
		if h.rank == rank {
			if turn -= h.weight; turn < 0 {
				return h.peer
			}
		}
	}
	panic("cluster: a turn is past the total of weights")
}
