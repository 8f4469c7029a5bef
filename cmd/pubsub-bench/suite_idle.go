package main

import (
	"context"
	"time"
)

var memoryEach = &metric{title: "memory each", format: formatBytes}

func init() {
	register("idle", suite{
		about: "Growth of the server's resident memory for each connection that holds a channel and gets nothing, measured once.",
		run: func(ctx context.Context, h *harness) error {
			return h.run(ctx, benchmark{
				name:     "2,000 idle connections",
				systems:  standardSystems(),
				compared: []*metric{memoryEach},
				once:     true,
				measure:  measureIdle,
			})
		},
	})
}

func measureIdle(t *trial) (sample, error) {
	const connections = 2000
	// A first connection pages in the server's code, which is no cost of the others.
	first := []subscriber{{names: []string{"first"}, receive: func([]byte) {}}}
	if err := t.driver.subscribe(t, first); err != nil {
		return nil, err
	}
	before, err := t.usage()
	if err != nil {
		return nil, err
	}
	w := workload{publishers: 1, subscribers: connections, channels: connections, audience: 1, payloadSize: 128}
	f, err := w.connect(t, connections)
	if err != nil {
		return nil, err
	}
	// Redis shrinks a connection's buffers after five quiet seconds.
	if err := t.pause(7 * t.Duration); err != nil {
		return nil, err
	}
	after, err := t.usage()
	if err != nil {
		return nil, err
	}
	// A message to each shows that all were still subscribed.
	_, err = f.run(func(s *source, _ time.Duration) error {
		count := (connections/s.stride + 1) * s.stride
		return s.emit(count, count, now)
	}, 0)
	return sample{memoryEach: float64(after.residentBytes-before.residentBytes) / connections}, err
}
