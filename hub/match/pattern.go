// Package match implements the glob patterns of Redis's PSUBSCRIBE, and an
// [Index] that finds the patterns matching a channel without trying the rest.
//
// Patterns match bytes, not characters, and have no separators:
//
//	a*      "a" and then any bytes, or none
//	a?      "a" and then one byte
//	[abc]   one of the listed bytes; [a-c] is a range and [^a-c] its opposite
//	\*      the byte after the backslash
//
// As in Redis, no pattern is malformed: the end of the pattern closes an open
// class, and a final backslash stands for itself.
package match

import (
	"errors"
	"fmt"
	"strings"
)

// MaxWildcards is the most wildcards and classes that a pattern may hold.
const MaxWildcards = 64

// ErrTooComplex is wrapped by the error for a pattern past [MaxWildcards].
var ErrTooComplex = errors.New("pattern is too complex")

// A Pattern is a compiled glob. It is immutable and safe for concurrent use.
type Pattern struct {
	source string

	// A matching channel is prefix, then something that middle matches, then
	// suffix. A nil middle is a lone star: the commonest patterns, such as
	// "user.7.*", need no glob and share the bytes of their source.
	prefix, suffix string
	middle         *middle
}

// Compile compiles a Redis glob. Past [MaxWildcards] it returns an error that
// wraps [ErrTooComplex].
func Compile(pattern string) (*Pattern, error) {
	prefix, rest := cutLiteral(pattern)
	p := &Pattern{source: pattern, prefix: prefix}

	var d draft
	size, wild := 0, len(rest)
	for wildcards := 1; rest != ""; wildcards++ {
		if wildcards > MaxWildcards {
			return nil, fmt.Errorf("%w: the limit is %d wildcards and classes", ErrTooComplex, MaxWildcards)
		}
		// The literal after the previous wildcard was not the suffix after all.
		d.addLiteral(p.suffix)
		rest = d.addWildcard(rest)
		size = wild - len(rest)
		p.suffix, rest = cutLiteral(rest)
	}

	var err error
	if p.middle, err = d.finish(size); err != nil {
		return nil, fmt.Errorf("translate pattern %q: %w", pattern, err)
	}
	return p, nil
}

// Outline returns, for much less than it costs to compile pattern, one with the same
// literal prefix and then a star, or the same literal if pattern is one.
func Outline(pattern string) *Pattern {
	prefix, rest := cutLiteral(pattern)
	if rest == "" {
		return &Pattern{source: pattern, prefix: prefix, middle: onlyEmpty}
	}
	return &Pattern{source: pattern[:len(pattern)-len(rest)] + "*", prefix: prefix}
}

// Match reports whether the pattern matches the whole of channel. It does not
// allocate for an ASCII channel.
func (p *Pattern) Match(channel string) bool {
	rest, ok := strings.CutPrefix(channel, p.prefix)
	if !ok {
		return false
	}
	rest, ok = strings.CutSuffix(rest, p.suffix)
	if !ok || p.middle == nil {
		return ok
	}
	s := subject{channel: rest}
	defer s.release()
	return s.matches(p.middle, 0, len(rest))
}

// String returns the text that the pattern was compiled from.
func (p *Pattern) String() string { return p.source }

// Prefix returns the unescaped text before the first wildcard or class, which
// every matching channel starts with. It is the whole name if there is none.
func (p *Pattern) Prefix() string { return p.prefix }
