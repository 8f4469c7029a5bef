package intake_test

import (
	"sync"
	"testing"
	"time"

	"github.com/pubsub/pubsub/server/internal/intake"
)

func TestOnlyTheGreedyIsEvictedWhenManyPassTwiceTheLimitAtOnce(t *testing.T) {
	const limit = 1 << 20
	for round := 0; round < 2000 && !t.Failed(); round++ {
		budget := intake.New(limit, time.Hour)
		evictions := make(chan struct{}, 2)
		budget.Open(func(_, _ int64) { evictions <- struct{}{} }).Add(intake.Allowance + 2*limit)

		var adding sync.WaitGroup
		for range 16 {
			modest := budget.Open(func(held, _ int64) { t.Errorf("evicted an account of %d bytes", held) })
			adding.Go(func() { modest.Add(intake.Allowance + 1) })
		}
		if adding.Wait(); len(evictions) != 1 {
			t.Errorf("the greedy was evicted %d times", len(evictions))
		}
	}
}
