package main

import (
	"context"
	"math"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
)

func TestTheMemoryLimitHoldsFullBuffersAndGivesWayToMore(t *testing.T) {
	const total = 1 << 30
	if limit := memoryLimit(total, total+total/8); limit > total*14/10 {
		t.Errorf("full buffers and their connections may take %d bytes", limit)
	}
	for _, needed := range []int64{0, total, 10 * total} {
		if limit := memoryLimit(total, needed); limit < needed+needed/10 {
			t.Errorf("a need of %d bytes leaves the collector only %d", needed, limit-needed)
		}
	}
}

func TestTheOperatorsCollectorSettingsStand(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	for _, set := range []string{"", "GOGC", "GOMEMLIMIT"} {
		t.Setenv("GOGC", "")
		t.Setenv("GOMEMLIMIT", "")
		if set != "" {
			t.Setenv(set, "off")
		}
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go governMemory(ctx, 1<<30)
			synctest.Wait()
			if limited := debug.SetMemoryLimit(-1) != math.MaxInt64; limited != (set == "") {
				t.Errorf("with %q set, limited is %t", set, limited)
			}
		})
	}
}

func TestAHeapIsCollectedAfterALoadAndThenEverMoreRarely(t *testing.T) {
	var calm calmness
	use := memoryUse{heap: 1 << 30, goroutines: 1000}
	collections := func(ticks int, allocation int64) (at []int) {
		for tick := range ticks {
			if use.allocated += allocation; calm.shouldCollect(use) {
				at = append(at, tick+1)
			}
		}
		return at
	}
	if got := collections(100, 10<<20); got != nil {
		t.Errorf("under load: at %v", got)
	}
	if got := collections(100, 0); !slices.Equal(got, []int{19, 39, 79}) {
		t.Errorf("after it: at %v", got)
	}
	use.goroutines = 100
	if got := collections(30, 0); !slices.Equal(got, []int{20}) {
		t.Errorf("after clients have left: at %v", got)
	}
}
