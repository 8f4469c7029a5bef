package main

import "context"

// The five standard workloads.
var (
	oneToOne = broadcast(1, 128)
	fanOut   = broadcast(100, 128)
	spread   = workload{publishers: 1, subscribers: 50, channels: 10_000, audience: 2, payloadSize: 128}
	patterns = workload{publishers: 1, subscribers: 50, channels: 10_000, audience: 1, payloadSize: 128, patterns: true}
	large    = broadcast(10, 32<<10)
)

func init() {
	register("core", suite{
		about: "Deliveries from one pipelining publisher. CPU is per delivery; latency is that of a full queue.",
		run: func(ctx context.Context, h *harness) error {
			return h.run(ctx, coreBenchmarks("", standardSystems())...)
		},
	})
}

// coreBenchmarks measures the five workloads, under names that end in suffix.
func coreBenchmarks(suffix string, systems []system) []benchmark {
	return []benchmark{
		oneToOne.throughput("one-to-one"+suffix, systems),
		fanOut.throughput("fan-out"+suffix, systems),
		spread.throughput("spread"+suffix, systems),
		patterns.throughput("patterns"+suffix, systems),
		large.throughput("large"+suffix, systems),
	}
}
