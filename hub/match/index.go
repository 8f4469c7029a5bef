package match

import (
	"iter"
	"maps"
	"slices"

	"github.com/gobwas/glob"
)

// An Index maps patterns to values. It files each pattern under its literal
// prefix and then its literal suffix, so a channel is tried only against the
// patterns that agree with it at both ends.
//
// The zero value is an empty index. It has no lock: Add and Remove need
// exclusive access, and the other methods may run concurrently.
type Index[V any] struct {
	prefixes tree[shelf[V]]
	entries  map[string]*entry[V]
	peak     int // the most that entries has held
}

// A shelf holds the patterns that have the same prefix. Most often that is one, with
// no suffix, which Match then finds without following a pointer: see
// BenchmarkIndexMatchScatteredChannels.
type shelf[V any] struct {
	bare     alike[V] // those with no suffix
	room     [1]candidate[V]
	suffixes tree[alike[V]] // its root has the weight of bare
}

func (s *shelf[V]) ensure(suffix string) *alike[V] {
	if suffix != "" {
		return s.suffixes.ensure(backward, suffix)
	}
	if len(s.bare) == 0 {
		s.bare = s.room[:0]
	}
	return &s.bare
}

// alike holds the patterns that have the same prefix and suffix.
type alike[V any] []candidate[V]

// A candidate holds all that Match reads, so that it follows no pointer to the
// entry or the pattern: see BenchmarkIndexMatchScatteredChannels.
type candidate[V any] struct {
	middle *glob.Pattern
	needs  byteSet
	value  V
	entry  *entry[V]
}

// An entry tells where a pattern is filed.
type entry[V any] struct {
	pattern  *Pattern
	group    *alike[V]
	position int
}

func (e *entry[V]) value() *V { return &(*e.group)[e.position].value }

// A map or a slice is reallocated once it is down to this fraction of its
// largest size, as neither gives memory back by itself.
const shrinkFactor = 4

// Len returns the number of patterns.
func (x *Index[V]) Len() int { return len(x.entries) }

// Get returns the value of the pattern with exactly this text.
func (x *Index[V]) Get(pattern string) (V, bool) {
	if e, ok := x.entries[pattern]; ok {
		return *e.value(), true
	}
	var zero V
	return zero, false
}

// All yields every pattern and its value, in no particular order. The index
// must not change meanwhile.
func (x *Index[V]) All() iter.Seq2[*Pattern, V] {
	return func(yield func(*Pattern, V) bool) {
		for _, e := range x.entries {
			if !yield(e.pattern, *e.value()) {
				return
			}
		}
	}
}

// Add sets the value of p, replacing any that it had. It refuses a new pattern
// with an error that wraps [ErrCrowded] if maxAlike others already have the
// same literal prefix and suffix, or if one channel could then be tried against
// more than [NestedFactor] times as many; 0 means no limit. A literal, and a
// single star between literals, cost nothing to try and are not counted.
func (x *Index[V]) Add(p *Pattern, v V, maxAlike int) error {
	if e, ok := x.entries[p.source]; ok {
		*e.value() = v
		return nil
	}
	s := x.prefixes.ensure(forward, p.prefix)
	group := s.ensure(p.suffix)
	e := &entry[V]{pattern: p, group: group, position: len(*group)}
	*group = append(*group, candidate[V]{middle: p.middle, needs: p.needs, value: v, entry: e})

	if x.entries == nil {
		x.entries = make(map[string]*entry[V])
	}
	x.entries[p.source] = e
	x.peak = max(x.peak, len(x.entries))
	if p.plain() {
		return nil
	}
	before := x.prefixes.heaviest
	alike, nested := x.weigh(s, p, 1), x.prefixes.heaviest
	if nested == before {
		nested = 0 // the most crowded channel, perhaps under a higher limit, is not one of p's
	}
	err := checkCrowding(alike, nested, maxAlike)
	if err != nil {
		x.Remove(p.source)
	}
	return err
}

// Remove deletes the pattern with exactly this text, if there is one.
func (x *Index[V]) Remove(pattern string) {
	e, ok := x.entries[pattern]
	if !ok {
		return
	}
	if len(x.entries) == 1 {
		*x = Index[V]{}
		return
	}

	s := x.prefixes.ensure(forward, e.pattern.prefix)
	if !e.pattern.plain() {
		x.weigh(s, e.pattern, -1)
	}
	if e.group.remove(e.position); len(*e.group) == 0 && e.pattern.suffix != "" {
		s.suffixes.remove(backward, e.pattern.suffix)
	}
	if len(s.bare) == 0 && s.suffixes.empty() {
		x.prefixes.remove(forward, e.pattern.prefix)
	}

	delete(x.entries, pattern)
	if len(x.entries) <= x.peak/shrinkFactor {
		// maps.Clone would keep the capacity.
		smaller := make(map[string]*entry[V], len(x.entries))
		maps.Copy(smaller, x.entries)
		x.entries, x.peak = smaller, len(smaller)
	}
}

// Match appends to dst the value of every pattern that matches channel, in no
// particular order. It keeps no reference to channel. Given room in dst, it
// allocates only to match bytes outside ASCII against more than a lone star.
func (x *Index[V]) Match(channel string, dst []V) []V {
	for prefix, rest := &x.prefixes, channel; prefix != nil; prefix, rest = prefix.step(forward, rest) {
		s := prefix.value
		if s == nil {
			continue
		}
		dst = s.bare.match(rest, dst)
		for suffix, middle := s.suffixes.step(backward, rest); suffix != nil; suffix, middle = suffix.step(backward, middle) {
			if suffix.value != nil {
				dst = suffix.value.match(middle, dst)
			}
		}
	}
	return dst
}

// match appends the values of the patterns that accept middle, which is what
// lies between their prefix and suffix in a channel.
func (a *alike[V]) match(middle string, dst []V) []V {
	widened, has := false, byteSet(0)
	for _, c := range *a {
		if c.middle != nil && !widened {
			has, middle, widened = bytesOf(middle), widen(middle), true
		}
		if c.middle == nil || c.needs&^has == 0 && c.middle.Match(middle) {
			dst = append(dst, c.value)
		}
	}
	return dst
}

// remove moves the last candidate into position.
func (a *alike[V]) remove(position int) {
	group, last := *a, len(*a)-1
	group[position] = group[last]
	group[position].entry.position = position
	*a = slices.Delete(group, last, last+1)
	if last > 0 && last <= cap(group)/shrinkFactor {
		*a = slices.Clone(*a)
	}
}
