package match_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pubsub/pubsub/hub/match"
)

// fill adds count patterns, each format with a number, and each its own value.
func fill(tb testing.TB, index *match.Index[string], format string, count int) {
	tb.Helper()
	for i := range count {
		pattern := fmt.Sprintf(format, i)
		if err := index.Add(compile(tb, pattern), pattern, 0); err != nil {
			tb.Fatal(err)
		}
	}
}

func TestIndexAgreesWithTryingEveryPattern(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := func(pieces ...string) string {
			var s strings.Builder
			for range 1 + random.IntN(6) {
				s.WriteString(pieces[random.IntN(len(pieces))])
			}
			return s.String()
		}
		var index match.Index[string]
		var held []string
		for step := range 600 {
			// Grow, then shrink to nothing, so that nodes both split and merge.
			if len(held) > 0 && random.IntN(500) < step {
				i := random.IntN(len(held))
				index.Remove(held[i])
				if _, ok := index.Get(held[i]); ok {
					t.Fatalf("seed %d: %q outlived Remove", seed, held[i])
				}
				held = slices.Delete(held, i, i+1)
			} else if pattern := text("a", "b", "ab", "é", "*", "*", "?", "[^a]", `\*`); !slices.Contains(held, pattern) {
				if err := index.Add(compile(t, pattern), pattern, 0); err != nil {
					t.Fatal(err)
				}
				held = append(held, pattern)
			}

			channel := text("a", "b", "ab", "é", "*")
			want := slices.DeleteFunc(slices.Clone(held), func(p string) bool { return !referenceMatch(p, channel) })
			got := index.Match(channel, nil)
			slices.Sort(want)
			slices.Sort(got)
			if !slices.Equal(got, want) || index.Len() != len(held) {
				t.Fatalf("seed %d: %q matches %q of %d, want %q of %d", seed, channel, got, index.Len(), want, len(held))
			}
		}
	}
}

func TestPatternsAreKeptByTheirExactText(t *testing.T) {
	var index match.Index[int]
	index.Remove("f*")
	for value, pattern := range []string{"f*", `\f*`, "f*"} {
		if err := index.Add(compile(t, pattern), value, 2); err != nil {
			t.Fatal(err)
		}
	}
	index.Remove("*")

	got := map[string]int{}
	for pattern, value := range index.All() {
		got[pattern.String()] = value
	}
	if want := map[string]int{"f*": 2, `\f*`: 1}; !maps.Equal(got, want) {
		t.Errorf("All = %v, want %v", got, want)
	}
	if value, ok := index.Get("f*"); !ok || value != 2 {
		t.Errorf("Get = %d, %t, want the later value", value, ok)
	}
}

func TestTooManyAlikePatternsAreRefusedByName(t *testing.T) {
	var index match.Index[string]
	fill(t, &index, "a*%d*z", 3)

	extra := compile(t, "a?z")
	err := index.Add(extra, "", 3)
	if !errors.Is(err, match.ErrCrowded) || !strings.Contains(err.Error(), "3") || index.Len() != 3 {
		t.Fatalf("a fourth: %v with %d held, want ErrCrowded and the limit", err, index.Len())
	}
	for _, unlike := range []string{"a*", "*z", "ab*z"} {
		if err := index.Add(compile(t, unlike), "", 3); err != nil {
			t.Errorf("%q: %v", unlike, err)
		}
	}
	index.Remove("a*0*z")
	if err := index.Add(extra, "", 3); err != nil {
		t.Errorf("after making room: %v", err)
	}
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestWideClassesTakeLittleMemory(t *testing.T) {
	const count = 100
	for _, classes := range []int{1, 3, 4, match.MaxWildcards} {
		var index match.Index[string]
		before := heap()
		fill(t, &index, "%d."+strings.Repeat("[\x01-\x7f]", classes), count)
		if each := (heap() - before) / count; each > 16<<10 {
			t.Errorf("a pattern of %d classes takes %d bytes", classes, each)
		}
		if got := index.Match("7."+strings.Repeat("a", classes), nil); len(got) != 1 {
			t.Errorf("%d classes: %q match", classes, got)
		}
	}
}

func TestRemovedPatternsHoldNoMemory(t *testing.T) {
	const count = 20_000
	for _, format := range []string{"user.%d.*", "*.user%d", "*%d*"} {
		var index match.Index[string]
		before := heap()
		fill(t, &index, format, count)
		for i := 1; i < count; i++ {
			index.Remove(fmt.Sprintf(format, i))
		}
		if held := heap() - before; held > 64<<10 || index.Len() != 1 {
			t.Errorf("%s: %d patterns hold %d bytes", format, index.Len(), held)
		}
		runtime.KeepAlive(&index)
	}
}

func TestMatchAppendsWithoutAllocating(t *testing.T) {
	var index match.Index[string]
	fill(t, &index, "user.%d.*", 100)
	fill(t, &index, "user.%d.[a-z]?", 100)
	dst := make([]string, 1, 3)
	allocations := testing.AllocsPerRun(100, func() { dst = index.Match("user.7.in", dst[:1]) })
	if allocations != 0 || len(dst) != 3 || dst[0] != "" {
		t.Errorf("Match = %q with %v allocations", dst, allocations)
	}
}

func TestMatchIsSafeForConcurrentUse(t *testing.T) {
	var index match.Index[string]
	fill(t, &index, "*.%d.*?", 10)
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			want := []string{fmt.Sprintf("*.%d.*?", reader)}
			for range 200 {
				if got := index.Match(fmt.Sprintf("é.%d.x", reader), nil); !slices.Equal(got, want) {
					t.Errorf("Match = %q, want %q", got, want)
				}
			}
		})
	}
	readers.Wait()
}
