package match

import (
	"errors"
	"fmt"
)

// ErrCrowded is wrapped by the error for a pattern that an [Index] could not
// tell from too many others without trying them all.
var ErrCrowded = errors.New("too many similar patterns")

// NestedFactor times the limit on alike patterns is the most that one channel is
// tried against, when the prefixes or suffixes of some lie within those of others.
const NestedFactor = 2

// plain reports whether p is a literal, or one star between literals, in its shortest
// spelling. At most two such have the same prefix and suffix.
func (p *Pattern) plain() bool {
	literals := len(p.prefix) + len(p.suffix)
	return len(p.source) == literals || p.middle == nil && len(p.source) == literals+len("*")
}

// weigh counts a pattern in or out, and returns how many are alike with it then. A
// shelf weighs as much as its heaviest chain of suffixes.
func (x *Index[V]) weigh(s *shelf[V], p *Pattern, change int32) (alike int32) {
	before := s.suffixes.heaviest
	alike = s.suffixes.weigh(backward, p.suffix, change)
	x.prefixes.weigh(forward, p.prefix, s.suffixes.heaviest-before)
	return alike
}

func checkCrowding(alike, nested int32, maxAlike int) error {
	switch {
	case maxAlike <= 0:
	case int(alike) > maxAlike:
		return fmt.Errorf("%w: the limit is %d distinct patterns with the same literal prefix and suffix", ErrCrowded, maxAlike)
	case int(nested) > NestedFactor*maxAlike:
		return fmt.Errorf("%w: the limit is %d distinct patterns whose literal prefixes and suffixes lie within each other's",
			ErrCrowded, NestedFactor*maxAlike)
	}
	return nil
}

// A byteSet has a bit for each byte of a text, and some bytes share one. It rules out
// most alike patterns without running their globs, which pays in pubsub-overload's
// alike-patterns.
type byteSet uint64

func bytesOf(text string) (set byteSet) {
	for i := range len(text) {
		// Lower-case letters keep clear of digits and punctuation.
		set |= 1 << ((text[i] ^ text[i]>>1&32) % 64)
	}
	return set
}
