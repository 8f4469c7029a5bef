//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// Ten times the load may cost this many times as much. That leaves room for caches
// and sorting, and none for quadratic growth, which would be 100.
const (
	timeGrowth   = 30
	memoryGrowth = 15
)

// Smaller costs are mostly noise, and count as these.
const (
	leastTime   = span(30 * time.Millisecond)
	leastMemory = size(8 * mib)
)

// A growth compares the cost of some subscriptions, spread over connections, with
// that of a tenth as many. Time is the server's processor time.
type growth struct {
	protocol
	connections, subscriptions int
	verb                       string
}

type costs struct {
	phases []phase
	memory size
}

type phase struct {
	name string
	cpu  span
}

func (g growth) run(ctx context.Context, r *report) error {
	count := r.scaled(g.subscriptions)
	var tenth, full costs
	err := withServer(ctx, r.options, func(ctx context.Context, p *process) error { return g.measure(ctx, p, count/10, &tenth) })
	if err != nil {
		return err
	}
	return withServer(ctx, r.options, func(ctx context.Context, p *process) error {
		return trial{p, r}.thenIdle(ctx, func(ctx context.Context) error {
			if err := g.measure(ctx, p, count, &full); err != nil {
				return err
			}
			from := fmt.Sprintf(", %d → %d", count/10, count)
			for i, phase := range full.phases {
				grew(r, "CPU to "+phase.name+from, tenth.phases[i].cpu, phase.cpu, leastTime, timeGrowth)
			}
			grew(r, "added resident memory"+from, tenth.memory, full.memory, leastMemory, memoryGrowth)
			return nil
		})
	})
}

func grew[T ~int64](r *report, what string, tenth, full, least, factor T) {
	bound := max(tenth, least) * factor
	r.row(what, fmt.Sprint(tenth, " → ", full), fmt.Sprint("≤ ", bound), full <= bound)
}

func (g growth) measure(ctx context.Context, p *process, count int, c *costs) error {
	idle, spent := p.peak(), p.cpu()
	finished := func(name string) {
		now := p.cpu()
		c.phases, spent = append(c.phases, phase{name, now - spent}), now
	}
	connections := min(g.connections, count)
	share, format, census := count/connections, "user.%d.inbox", g.list
	if g.verb == "psubscribe" {
		format, census = "user.%d.*", countPatterns
	}

	connected, disconnect := context.WithCancel(ctx)
	defer disconnect()
	err := each(connections, func(i int) error { return g.join(connected, p, g.verb, numbered(format, i*share, share)) })
	if err != nil {
		return err
	}
	finished("connect and subscribe")

	listed, err := census(ctx, p)
	if err != nil {
		return err
	}
	if listed != connections*share {
		return fmt.Errorf("%d of %d subscriptions were listed", listed, connections*share)
	}
	finished("list")

	disconnect()
	for left := 1.0; left > 0; pause(ctx, 5*pollEvery) {
		values, err := p.metrics(ctx, "pubsub_subscribers")
		if err != nil {
			return err
		}
		left = values[0]
	}
	finished("disconnect all at once")
	c.memory = p.peak() - idle
	return nil
}

func countPatterns(ctx context.Context, p *process) (int, error) {
	response, err := p.stub(ctx).CountPatterns(ctx, &pubsubv1.CountPatternsRequest{})
	return int(response.GetPatterns()), err
}
