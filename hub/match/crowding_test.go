package match_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub/match"
)

func TestNestedPatternsShareOneLimitInAnyOrder(t *testing.T) {
	const channel, limit = "orders.created", 2 * match.NestedFactor
	for seed := range uint64(20) {
		var chain []string
		for i := range 6 {
			chain = append(chain, channel[:i]+"*?*", "*?*"+channel[len(channel)-i-1:])
		}
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(chain), func(i, j int) { chain[i], chain[j] = chain[j], chain[i] })
		var index match.Index[string]
		for i, pattern := range chain {
			err := index.Add(compile(t, pattern), pattern, 2)
			if refused := errors.Is(err, match.ErrCrowded) && strings.Contains(err.Error(), fmt.Sprint(limit)); refused != (i >= limit) {
				t.Fatalf("seed %d: pattern %d, %q: %v", seed, i+1, pattern, err)
			}
		}
		if got := len(index.Match(channel, nil)); got != limit || index.Len() != limit {
			t.Fatalf("seed %d: %d of %d patterns match", seed, got, index.Len())
		}
		index.Remove(chain[0])
		if err := index.Add(compile(t, chain[limit]), "", 2); err != nil {
			t.Fatalf("seed %d: after making room: %v", seed, err)
		}
	}
}

func TestALongPatternCountsAsSeveral(t *testing.T) {
	// The literal ends are free, however long.
	ends := strings.Repeat("x", 100)
	sized := func(size int) *match.Pattern { return compile(t, ends+"*"+strings.Repeat("a", size-2)+"*"+ends) }
	var index match.Index[string]
	err := index.Add(sized(3*match.WeightBytes+1), "", 3)
	if !errors.Is(err, match.ErrCrowded) || !strings.Contains(err.Error(), fmt.Sprint(match.WeightBytes, " bytes")) {
		t.Fatalf("a byte past the limit: %v", err)
	}
	long, short := sized(3*match.WeightBytes), sized(3)
	if err := index.Add(long, "", 3); err != nil {
		t.Fatalf("at the limit: %v", err)
	}
	if err := index.Add(short, "", 3); !errors.Is(err, match.ErrCrowded) {
		t.Fatalf("beside it: %v", err)
	}
	index.Remove(long.String())
	if err := index.Add(short, "", 3); err != nil {
		t.Fatalf("in its place: %v", err)
	}
}

func TestSingleStarsCannotForkWithoutLimit(t *testing.T) {
	// Each prefix is one fork along a channel of all a's, and so is each of its suffixes.
	const suffixes = 63
	var index match.Index[string]
	add := func(prefix, suffix int) error {
		return index.Add(compile(t, strings.Repeat("a", prefix)+"*"+strings.Repeat("a", suffix)), "", 1)
	}
	for prefix := range match.MaxForks / (suffixes + 1) {
		for suffix := range suffixes {
			if err := add(prefix+1, suffix+1); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := add(1, suffixes+1); !errors.Is(err, match.ErrCrowded) || !strings.Contains(err.Error(), fmt.Sprint(match.MaxForks)) {
		t.Fatalf("one past the limit: %v", err)
	}
	if err := errors.Join(add(500, 0), index.Add(compile(t, "b*a"), "", 1)); err != nil {
		t.Errorf("patterns that add no fork to that channel: %v", err)
	}
	index.Remove("aa*a")
	if err := add(1, suffixes+1); err != nil {
		t.Errorf("after making room: %v", err)
	}
}

func TestPatternsThatNoChannelSharesAreNotCrowded(t *testing.T) {
	var index match.Index[string]
	for i := range 100 {
		for _, format := range []string{"user.%d.*x*", "*x*.%d."} {
			if err := index.Add(compile(t, fmt.Sprintf(format, i)), "", 1); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestASingleStarAlwaysFindsRoom(t *testing.T) {
	var index match.Index[string]
	fill(t, &index, "*%d*", 3)
	if err := index.Add(compile(t, "*"), "", 3); err != nil {
		t.Error(err)
	}
	if err := index.Add(compile(t, "**"), "", 3); !errors.Is(err, match.ErrCrowded) {
		t.Errorf("one of its endless other spellings: %v", err)
	}
}

func TestAnOutlineKeepsThePrefixAndWhetherThereIsAWildcard(t *testing.T) {
	for pattern, want := range map[string]string{"a.b": "a.b", `a\*`: `a\*`, "a?b*c": "a*", `\[x[ab]`: `\[x*`, "*x*": "*"} {
		got, same := match.Outline(pattern), compile(t, want)
		longer := same.Prefix() + "."
		if got.String() != want || got.Prefix() != same.Prefix() || !got.Match(same.Prefix()) || got.Match(longer) != same.Match(longer) {
			t.Errorf("the outline of %q is %q, and does not act as %q", pattern, got, want)
		}
	}
}
