package match

import (
	"errors"
	"fmt"
)

// ErrCrowded is wrapped by the error for a pattern that an [Index] could not
// tell from too many others without trying them all.
var ErrCrowded = errors.New("too many similar patterns")

const (
	// NestedFactor times the limit on alike patterns is the most that one channel is
	// tried against, when the prefixes or suffixes of some lie within those of others.
	NestedFactor = 2

	// WeightBytes is how much of a pattern, from its first wildcard or class to its
	// last, counts as one pattern towards those limits. A longer one is slower to try.
	WeightBytes = 16

	// MaxForks is the most points, along any one channel, at which the literal prefixes
	// and suffixes of patterns end or part. Each is a step in finding those to try.
	MaxForks = 4096
)

// A load is the work that a part of an index can give one channel.
type load struct {
	weight int32 // of the patterns to try
	forks  int32
}

// plain reports whether p is a literal, or one star between literals, in its shortest
// spelling. At most two such have the same prefix and suffix.
func (p *Pattern) plain() bool {
	literals := len(p.prefix) + len(p.suffix)
	return len(p.source) == literals || p.middle == nil && len(p.source) == literals+len("*")
}

// weight is how many patterns p counts as.
func (p *Pattern) weight() int32 {
	switch {
	case p.plain():
		return 0
	case p.middle == nil:
		return 1
	}
	return int32(max(1, (p.middle.size+WeightBytes-1)/WeightBytes))
}

// checkCrowding judges a new pattern by the weight of those alike with it, and by the
// heaviest load before and after. One that it left alone may stem from a higher limit.
func checkCrowding(p *Pattern, alike int32, before, after load, maxAlike int) error {
	var limit string
	switch {
	case maxAlike <= 0:
		return nil
	case after.forks > max(before.forks, MaxForks):
		return fmt.Errorf("%w: the limit is %d points along one channel at which literal prefixes and suffixes end or part",
			ErrCrowded, MaxForks)
	case !p.plain() && int(alike) > maxAlike:
		limit = fmt.Sprint(maxAlike, " distinct patterns with the same literal prefix and suffix")
	case after.weight > before.weight && int(after.weight) > NestedFactor*maxAlike:
		limit = fmt.Sprint(NestedFactor*maxAlike, " distinct patterns whose literal prefixes and suffixes lie within each other's")
	default:
		return nil
	}
	return fmt.Errorf("%w: the limit is %s (each counts once for every %d bytes from its first wildcard to its last)",
		ErrCrowded, limit, WeightBytes)
}
