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
