package match

import (
	"iter"
	"slices"
)

// An Index maps patterns to values. It files each pattern under its literal
// prefix and then its literal suffix, so a channel is tried only against the
// patterns that agree with it at both ends.
//
// The zero value is an empty index. It has no lock: Add and Remove need
// exclusive access, and the other methods may run concurrently.
type Index[V any] struct {
	entries  Table[*entry[V]]
	prefixes prefixTable[V]       // the patterns that are only a prefix and a star
	others   tree[tree[alike[V]]] // by prefix, and then by suffix
}

// An entry tells where a pattern is filed.
type entry[V any] struct {
	pattern  *Pattern
	value    V
	group    *alike[V] // nil in the prefix table
	position int
}

// alike holds the patterns that have the same prefix and suffix.
type alike[V any] struct {
	candidates []candidate[V]
	weight     int32
}

// A candidate holds enough to accept a lone star, and to rule out most others, without
// following a pointer: see BenchmarkIndexMatchScatteredChannels.
type candidate[V any] struct {
	middle *middle
	needs  byteSet
	value  V
	entry  *entry[V]
}

// A slice is reallocated once it is down to this fraction of its largest size, as it
// does not give memory back by itself.
const shrinkFactor = 4

// Len returns the number of patterns.
func (x *Index[V]) Len() int { return x.entries.Len() }

// Get returns the value of the pattern with exactly this text.
func (x *Index[V]) Get(pattern string) (value V, found bool) {
	if e, found := x.entries.Get(pattern); found {
		return e.value, true
	}
	return value, false
}

// All yields every pattern and its value, in no particular order. The index
// must not change meanwhile.
func (x *Index[V]) All() iter.Seq2[*Pattern, V] {
	return func(yield func(*Pattern, V) bool) {
		for _, e := range x.entries.All() {
			if !yield(e.pattern, e.value) {
				return
			}
		}
	}
}

// Add sets the value of p, replacing any that it had. It refuses a new pattern
// with an error that wraps [ErrCrowded] if more than maxAlike would then have the
// same literal prefix and suffix, or if one channel could then be tried against
// more than [NestedFactor] times as many, or pass [MaxForks]; 0 means no limits.
// A long pattern counts as several: see [WeightBytes]. A literal, and a single
// star between literals, cost nothing to try and count as none.
func (x *Index[V]) Add(p *Pattern, v V, maxAlike int) error {
	if _, found := x.entries.Get(p.source); found {
		x.Remove(p.source)
		maxAlike = 0
	}
	e := &entry[V]{pattern: p, value: v}
	x.entries.Put(p.source, e)
	if p.middle == nil && p.suffix == "" && p.plain() {
		x.prefixes.add(p.prefix, v)
		return nil
	}

	before := x.others.heaviest
	suffixes := x.others.ensure(forward, p.prefix)
	suffixes.ensure(backward, p.suffix).add(e)
	suffixes.setLoad(backward, p.suffix, load{weight: e.group.weight})
	x.others.setLoad(forward, p.prefix, suffixes.heaviest)
	err := checkCrowding(p, e.group.weight, before, x.others.heaviest, maxAlike)
	if err != nil {
		x.Remove(p.source)
	}
	return err
}

// Remove deletes the pattern with exactly this text, if there is one.
func (x *Index[V]) Remove(pattern string) {
	e, found := x.entries.Get(pattern)
	if !found {
		return
	}
	x.entries.Delete(pattern)
	p := e.pattern
	if e.group == nil {
		x.prefixes.remove(p.prefix)
		return
	}

	suffixes := x.others.ensure(forward, p.prefix)
	if e.group.remove(e); len(e.group.candidates) == 0 {
		suffixes.remove(backward, p.suffix)
	} else {
		suffixes.setLoad(backward, p.suffix, load{weight: e.group.weight})
	}
	if suffixes.empty() {
		x.others.remove(forward, p.prefix)
	} else {
		x.others.setLoad(forward, p.prefix, suffixes.heaviest)
	}
}

// Match appends to dst the value of every pattern that matches channel, in no
// particular order. It keeps no reference to channel. Given room in dst, it
// allocates only to match bytes outside ASCII against more than a lone star.
func (x *Index[V]) Match(channel string, dst []V) []V {
	dst = x.prefixes.match(channel, dst)
	if x.others.empty() {
		return dst
	}
	s := subject{channel: channel}
	for prefix, rest := &x.others, channel; prefix != nil; prefix, rest = prefix.step(forward, rest) {
		start := len(channel) - len(rest)
		for suffix, between := prefix.value, rest; suffix != nil; suffix, between = suffix.step(backward, between) {
			if suffix.value != nil {
				dst = suffix.value.match(&s, start, start+len(between), dst)
			}
		}
	}
	s.release()
	return dst
}

// match appends the values of the patterns that accept what lies between their
// prefix and suffix in a channel.
func (a *alike[V]) match(s *subject, start, end int, dst []V) []V {
	for _, c := range a.candidates {
		if c.middle == nil || s.has(c.needs) && s.matches(c.middle, start, end) {
			dst = append(dst, c.value)
		}
	}
	return dst
}

func (a *alike[V]) add(e *entry[V]) {
	c := candidate[V]{middle: e.pattern.middle, value: e.value, entry: e}
	if c.middle != nil {
		c.needs = c.middle.needs
	}
	e.group, e.position = a, len(a.candidates)
	a.candidates = append(a.candidates, c)
	a.weight += e.pattern.weight()
}

// remove moves the last candidate into the place of e.
func (a *alike[V]) remove(e *entry[V]) {
	last := len(a.candidates) - 1
	a.candidates[e.position] = a.candidates[last]
	a.candidates[e.position].entry.position = e.position
	a.candidates = slices.Delete(a.candidates, last, last+1)
	if last > 0 && last <= cap(a.candidates)/shrinkFactor {
		a.candidates = slices.Clone(a.candidates)
	}
	a.weight -= e.pattern.weight()
}
