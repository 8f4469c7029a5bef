package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/client"
)

const storedPayloadSize = 128

func init() {
	register("durables", suite{
		about: "Messages of 128 B, each synced to disk before it is answered. Figures are per publish, or per message read. " +
			"A peer always has one stream.",
		run: runDurables,
	})
}

func runDurables(ctx context.Context, h *harness) error {
	ours := system{durableServer(), pubsubDriver{}, subject}
	systems := []system{
		ours,
		{streamsServer(redisProgram), streamsDriver{}, peer},
		{jetStreamServer(), jetStreamDriver{}, peer},
	}
	crowded := []system{{withIdleDurables(ours.server), ours.driver, subject}, {ours.server, ours.driver, peer}}
	return h.run(ctx,
		stored("pipelined to one durable", systems, publishing(1, 0)),
		stored("pipelined to ten durables", systems, publishing(10, 0)),
		stored("read and acknowledge", systems, measureReading),
		stored("one publish at a time", systems, publishing(1, 1)),
		stored("64 callers to one durable", systems, publishing(1, callers)),
		stored("durable publish beside 10,000 idle durables", crowded, publishing(1, 0)),
		oneToOne.throughput("plain publish beside 10,000 idle durables", crowded),
		spread.throughput("plain spread beside 10,000 idle durables", crowded))
}

func stored(name string, systems []system, measure func(*trial) (sample, error)) benchmark {
	return benchmark{
		name: name, systems: systems, measure: measure,
		compared: []*metric{rate, serverCPU}, shown: []*metric{clientCPU, peakMemory},
	}
}

// publishing times the publishers alone, and then reads everything back.
func publishing(durables, waitingCallers int) func(*trial) (sample, error) {
	return func(t *trial) (sample, error) {
		queues := 1
		if t.role == subject {
			queues = durables
		}
		l, err := newLedger(t, queues, waitingCallers, storedPayloadSize)
		if err != nil {
			return nil, err
		}
		taken, err := t.timed(l.publish)
		if err == nil {
			_, err = l.audit(t, nil)
		}
		return taken, err
	}
}

// measureReading times the reading of what the system can store in one run.
func measureReading(t *trial) (sample, error) {
	l, err := newLedger(t, 1, 0, storedPayloadSize)
	if err != nil {
		return nil, err
	}
	if _, err := l.publish(t.Duration); err != nil {
		return nil, err
	}
	return t.clocked(func() (int64, error) { return l.audit(t, nil) })
}

// withIdleDurables gives a server 10,000 durables, each with a channel and a
// pattern that are like a workload's but match nothing.
func withIdleDurables(s server) server {
	return server{s.name, func(t *trial) (endpoints, error) {
		at, err := s.start(t)
		if err != nil {
			return at, err
		}
		c, err := pubsubDriver{}.connect(t, at.subscribeAddress)
		if err != nil {
			return at, err
		}
		var creating errgroup.Group
		creating.SetLimit(callers)
		for i := range 10_000 {
			creating.Go(func() error {
				name := fmt.Sprintf("user.%d.mail", i)
				_, err := c.PutDurable(t.ctx, client.Durable{Name: name, Channels: []string{name}, Patterns: []string{name + ".*"}})
				return err
			})
		}
		return at, creating.Wait()
	}}.variant("idle")
}
