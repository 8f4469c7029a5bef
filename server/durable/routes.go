package durable

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pubsub/pubsub/hub/match"
)

// Routes finds the durables that match a channel, at a cost that does not grow
// with those that do not. V is a store's handle on a durable. The zero value is
// empty, and it is safe for concurrent use.
type Routes[V any] struct {
	// sieve has every channel, and the literal prefix of every pattern. It is nil if
	// there is none, and is changed only under mu.
	sieve atomic.Pointer[sieve]

	// mu is held exclusively only to change a route, and never across I/O.
	mu       sync.RWMutex
	byName   map[string]*route[V]
	channels map[string][]*route[V]
	patterns match.Index[*[]*route[V]]
	serial   uint64
}

type route[V any] struct {
	serial             uint64
	channels, patterns []string
	value              V
}

// Set routes the channels and patterns of normalized settings to value, in place
// of any that the durable had. After an error nothing has changed. A maxAlike of
// zero means no limit on alike patterns.
func (r *Routes[V]) Set(settings *Settings, value V, maxAlike int) error {
	return r.link(settings, value, maxAlike, func(added *route[V]) {
		r.remove(settings.Name)
		r.byName[settings.Name] = added
		r.sift(added)
	})
}

// sift adds a route, if there is one, to the sieve. A sieve forgets nothing, so
// once it has seen enough changes it is made anew.
func (r *Routes[V]) sift(added *route[V]) {
	s := r.sieve.Load()
	if s != nil && added != nil {
		for _, channel := range added.channels {
			s.add(channel)
		}
		for _, pattern := range added.patterns {
			s.add(match.Outline(pattern).Prefix())
		}
	}
	if len(r.byName) == 0 {
		r.sieve.Store(nil)
	} else if s == nil || s.room < 0 {
		s = newSieve(len(r.channels) + r.patterns.Len())
		for channel := range r.channels {
			s.add(channel)
		}
		for pattern := range r.patterns.All() {
			s.add(pattern.Prefix())
		}
		r.sieve.Store(s)
	}
}

// Check returns the error that [Routes.Set] would, and changes nothing.
func (r *Routes[V]) Check(settings *Settings, maxAlike int) error {
	var none V
	return r.link(settings, none, maxAlike, r.unlink)
}

// link adds a route beside any that the durable has, and calls then before a
// publish can see it.
func (r *Routes[V]) link(settings *Settings, value V, maxAlike int, then func(added *route[V])) error {
	compiled, err := settings.compilePatterns()
	if err != nil {
		return err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil {
		r.byName, r.channels = map[string]*route[V]{}, map[string][]*route[V]{}
	}
	r.serial++
	added := &route[V]{serial: r.serial, patterns: settings.Patterns, value: value}
	for _, pattern := range compiled {
		routes, ok := r.patterns.Get(pattern.String())
		if !ok {
			routes = new([]*route[V])
			if err := r.patterns.Add(pattern, routes, maxAlike); err != nil {
				r.unlink(added)
				return Errorf(ErrLimit, settings.Name, "cannot have the pattern %.80q: %v", pattern.String(), err)
			}
		}
		*routes = append(*routes, added)
	}
	added.channels = settings.Channels
	for _, channel := range added.channels {
		r.channels[channel] = append(r.channels[channel], added)
	}
	then(added)
	return nil
}

// Remove forgets the named durable.
func (r *Routes[V]) Remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remove(name)
	r.sift(nil)
}

func (r *Routes[V]) remove(name string) {
	if old := r.byName[name]; old != nil {
		r.unlink(old)
		delete(r.byName, name)
		r.sieve.Load().room -= len(old.channels) + len(old.patterns)
	}
}

func (r *Routes[V]) unlink(old *route[V]) {
	isOld := func(other *route[V]) bool { return other == old }
	for _, channel := range old.channels {
		if r.channels[channel] = slices.DeleteFunc(r.channels[channel], isOld); len(r.channels[channel]) == 0 {
			delete(r.channels, channel)
		}
	}
	for _, pattern := range old.patterns {
		if routes, ok := r.patterns.Get(pattern); ok {
			if *routes = slices.DeleteFunc(*routes, isOld); len(*routes) == 0 {
				r.patterns.Remove(pattern)
			}
		}
	}
}

// Empty reports whether no channel can match.
func (r *Routes[V]) Empty() bool {
	return r.sieve.Load() == nil
}

// Matches is the memory that [Routes.Match] reuses from one call to the next.
type Matches[V any] struct {
	patterns []*[]*route[V]
	routes   []*route[V]
	values   []V
}

// Match returns each durable that matches channel, once. The result is valid
// until scratch is used again. Finding none allocates nothing.
func (r *Routes[V]) Match(channel string, scratch *Matches[V]) []V {
	if s := r.sieve.Load(); s == nil || !s.passes(channel) {
		return nil
	}
	r.mu.RLock()
	found := append(scratch.routes[:0], r.channels[channel]...)
	scratch.patterns = r.patterns.Match(channel, scratch.patterns[:0])
	for _, routes := range scratch.patterns {
		found = append(found, *routes...)
	}
	r.mu.RUnlock()

	if len(scratch.patterns) > 0 {
		slices.SortFunc(found, func(a, b *route[V]) int { return cmp.Compare(a.serial, b.serial) })
		found = slices.Compact(found)
	}
	scratch.routes, scratch.values = found, scratch.values[:0]
	for _, route := range found {
		scratch.values = append(scratch.values, route.value)
	}
	return scratch.values
}
