package hub

import (
	"sync/atomic"

	"github.com/pubsub/pubsub/hub/match"
)

// An audience is the subscribers of one channel or pattern. The lock of its
// stripe, or of the pattern index, guards it.
type audience struct {
	name     string
	kind     Kind
	size     int32  // group members included
	everyone roster // those in no group
	groups   *groups
	// room holds a short roster, which spares a cache miss: see BenchmarkSpread.
	room [2]member
}

func newAudience(kind Kind, name string) *audience {
	a := &audience{kind: kind, name: name}
	a.everyone = a.room[:0]
	return a
}

// pattern is what the audience's events say that they matched.
func (a *audience) pattern() string {
	if a.kind == Pattern {
		return a.name
	}
	return ""
}

type groups struct {
	all    []*group
	byName match.Table[*group]
}

// A group's members take turns.
type group struct {
	name    string
	index   int // in groups.all
	members roster
	leaving int // of those
	turn    atomic.Uint64
}

// A subscription is one subscriber's place in one audience.
type subscription struct {
	audience *audience
	group    *group // or nil
	index    int    // in its roster
	leaving  bool
}

// A roster is dense, for publishers to walk, and changes in constant time.
type roster []member

type member struct {
	subscriber   *Subscriber
	subscription *subscription
}

func (a *audience) add(s *Subscriber, groupName string) *subscription {
	place := &subscription{audience: a}
	if groupName != "" {
		place.group = a.group(groupName)
	}
	members := place.roster()
	place.index = len(*members)
	*members = append(*members, member{s, place})
	if len(a.everyone) > len(a.room) {
		clear(a.room[:]) // the roster has moved out
	}
	a.size++
	return place
}

func (a *audience) group(name string) *group {
	if a.groups == nil {
		a.groups = &groups{}
	}
	g, found := a.groups.byName.Get(name)
	if !found {
		g = &group{name: name, index: len(a.groups.all)}
		a.groups.all = append(a.groups.all, g)
		a.groups.byName.Put(name, g)
	}
	return g
}

func (a *audience) remove(place *subscription) {
	a.size--
	if place.leaving {
		place.group.leaving--
	}
	members := place.roster()
	(*members)[len(*members)-1].subscription.index = place.index
	*members = swapOut(*members, place.index)

	if g := place.group; g != nil && len(g.members) == 0 {
		all := a.groups.all
		all[len(all)-1].index = g.index
		a.groups.all = swapOut(all, g.index)
		a.groups.byName.Delete(g.name)
	}
}

func (a *audience) topic(group string) Topic {
	return Topic{Kind: a.kind, Name: a.name, Group: group}
}

func (a *audience) allGroups() []*group {
	if a.groups == nil {
		return nil
	}
	return a.groups.all
}

func (s *subscription) roster() *roster {
	if s.group != nil {
		return &s.group.members
	}
	return &s.audience.everyone
}

func (s *subscription) groupName() string {
	if s.group == nil {
		return ""
	}
	return s.group.name
}

// next returns the member whose turn it is, passing over any that lags more than
// another does. It returns nil if all have ended.
func (g *group) next() *Subscriber {
	var best *Subscriber
	least, passed := lagEnded, 0
	turn := g.turn.Add(1)
	for i := 0; i < len(g.members) && least != lagNone; i++ {
		s := g.members[(turn+uint64(i))%uint64(len(g.members))].subscriber
		if lag := s.mailbox.lag.Load(); lag < least {
			best, least, passed = s, lag, i
		}
	}
	if passed > 0 {
		// Otherwise the member after a laggard would get its share too.
		g.turn.Add(uint64(passed))
	}
	return best
}

// swapOut moves the last item into place i, and gives back spare capacity.
func swapOut[S ~[]E, E any](items S, i int) S {
	last := len(items) - 1
	items[i] = items[last]
	clear(items[last:])
	if last < cap(items)/4 {
		return append(S(nil), items[:last]...)
	}
	return items[:last]
}
