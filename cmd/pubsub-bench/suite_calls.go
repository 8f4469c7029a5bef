package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const callers = 64

func init() {
	register("calls", suite{
		about: "Callers that wait for each answer, and clients generated from the contract. " +
			"Figures are per delivery, per call where nobody subscribes, and per channel listed.",
		run: runCalls,
	})
}

func runCalls(ctx context.Context, h *harness) error {
	standard := standardSystems()
	goRedis := system{redisServer(redisProgram), goRedisDriver{}, peer}
	stub := system{pubsubServer(), stubDriver{}, subject}
	stubAndPeers := slices.Concat([]system{stub}, standard[1:])

	waiting := oneToOne
	waiting.publishers, waiting.waiting = callers, true
	unheard := waiting
	unheard.subscribers, unheard.audience = 0, 0

	return h.run(ctx,
		waiting.throughput("64 waiting callers", slices.Concat(standard, []system{goRedis})),
		unheard.throughput("64 unary callers, no subscriber", []system{
			stub,
			{emptyServer, stubDriver{}, peer},
			{redisServer(redisProgram), rueidisDriver{}, bystander},
			{redisServer(redisProgram), goRedisDriver{}, bystander},
		}),
		oneToOne.throughput("one-to-one, batching stub", stubAndPeers),
		fanOut.throughput("fan-out, batching stub", stubAndPeers),
		benchmark{
			name:     "listing 100,000 channels",
			systems:  slices.DeleteFunc(standardSystems(), func(s system) bool { _, ok := s.driver.(lister); return !ok }),
			compared: []*metric{rate, serverCPU},
			shown:    []*metric{clientCPU, peakMemory},
			measure:  measureListing,
		})
}

// A lister is a driver that can list the channels in use.
type lister interface {
	lister(t *trial) (func() ([]string, error), error)
}

func measureListing(t *trial) (sample, error) {
	w := workload{subscribers: 10, channels: 100_000, audience: 1}
	if _, err := w.connect(t, 1); err != nil {
		return nil, err
	}
	list, err := t.driver.(lister).lister(t)
	if err != nil {
		return nil, err
	}
	return t.timed(func(d time.Duration) (listed int64, _ error) {
		for start := now(); now()-start < d; listed += int64(w.channels) {
			channels, err := list()
			if err != nil {
				return 0, err
			}
			if len(channels) != w.channels {
				return 0, fmt.Errorf("%d of %d channels were listed", len(channels), w.channels)
			}
		}
		return listed, nil
	})
}
