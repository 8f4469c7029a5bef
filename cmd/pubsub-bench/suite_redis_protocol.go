package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

func init() {
	register("redis", suite{
		about: "The core workloads with the same Redis client on both servers, and `redis-benchmark` with 50 connections and no pipelining.",
		run: func(ctx context.Context, h *harness) error {
			sides := func(d driver) []system {
				return []system{{redisProtocolServer(), d, subject}, {redisServer(redisProgram), d, peer}}
			}
			systems := sides(rueidisDriver{})
			return h.run(ctx,
				oneToOne.throughput("one-to-one", systems),
				fanOut.throughput("fan-out", systems),
				fanOut.throughput("fan-out, bare subscribers", sides(bareRedisDriver{})),
				spread.throughput("spread", systems),
				patterns.throughput("patterns", systems),
				large.throughput("large", systems),
				benchmark{
					name:     "unpipelined PUBLISH",
					systems:  sides(redisBenchmarkDriver{}),
					compared: []*metric{rate, serverCPU},
					measure:  measureRedisBenchmark,
				})
		},
	})
}

// redisProtocolServer is pubsub, reached through its Redis listener.
func redisProtocolServer() server {
	return singleServer(pubsubProgram, nil, func(address, _ string) []string {
		return []string{"serve", "--listen", loopback + ":0", "--redis-listen", address}
	})
}

// redisBenchmarkDriver only names the client, which measureRedisBenchmark runs.
type redisBenchmarkDriver struct{ driver }

func (redisBenchmarkDriver) String() string { return "redis-benchmark" }

// measureRedisBenchmark uses the redis-benchmark that is installed beside Redis.
func measureRedisBenchmark(t *trial) (sample, error) {
	// It takes a count and not a time, so it is run until the time is up.
	const requests = 50_000
	redis, err := t.find(t.ctx, redisProgram)
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(t.publishAddress)
	if err != nil {
		return nil, err
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(redis), "redis-benchmark"))
	if err != nil {
		return nil, err
	}
	return t.timed(func(d time.Duration) (published int64, err error) {
		for start := time.Now(); time.Since(start) < d; published += requests {
			// It fails at the first error that a server answers.
			command := t.command(path, "-h", host, "-p", port, "-q", "-n", strconv.Itoa(requests),
				"PUBLISH", "news", fmt.Sprintf("%0128d", 0))
			if output, err := command.CombinedOutput(); err != nil {
				return 0, fmt.Errorf("redis-benchmark: %w: %s", err, output)
			}
		}
		return published, nil
	})
}
