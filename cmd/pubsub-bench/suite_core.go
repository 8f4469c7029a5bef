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
			systems := standardSystems()
			return h.run(ctx,
				oneToOne.throughput("one-to-one", systems),
				fanOut.throughput("fan-out", systems),
				spread.throughput("spread", systems),
				patterns.throughput("patterns", systems),
				large.throughput("large", systems))
		},
	})
}
