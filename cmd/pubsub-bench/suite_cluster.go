package main

import (
	"context"
	"fmt"
	"time"

	"github.com/pubsub/pubsub/client"
)

func init() {
	register("cluster", suite{
		about: "Messages of 128 B, published on one node and received on another. Server CPU includes that of the NATS servers " +
			"under pubsub. Where only pubsub is measured, the yardstick is its two nodes.",
		run: runCluster,
	})
}

func runCluster(ctx context.Context, h *harness) error {
	live := []system{
		{pubsubCluster(2, 2, nil), pubsubDriver{}, subject},
		{pubsubCluster(2, 1, nil).variant("one-NATS"), pubsubDriver{}, subject},
		{natsCluster(2, false), routedDriver{}, peer},
	}
	replicated := []system{
		{pubsubCluster(2, 3, nil), pubsubDriver{}, subject},
		{natsCluster(3, true), replicatedDriver{}, peer},
	}
	var sizes []system
	for _, nodes := range []int{8, 4, 2} {
		d := scatteringDriver{addresses: make([]string, nodes)}
		s := system{pubsubCluster(nodes, 1, d.addresses).variant(fmt.Sprint(nodes, "-nodes")), d, subject}
		if nodes == 2 {
			s.role = peer
		}
		sizes = append(sizes, s)
	}
	return h.run(ctx,
		oneToOne.throughput("one-to-one across nodes", live),
		fanOut.throughput("fan-out across nodes", live),
		stored("replicated durable, pipelined", replicated, publishing(1, 0)),
		stored("replicated durable, 64 callers", replicated, publishing(1, callers)),
		oneToOne.throughput("added nodes that want nothing", sizes),
		broadcast(21, 128).throughput("added nodes that share 21 subscribers", sizes),
		stored("added nodes and one subscribe at a time", sizes, measureSubscribing))
}

// measureSubscribing counts confirmations, each of which waits for every node.
func measureSubscribing(t *trial) (sample, error) {
	c, err := pubsubDriver{}.connect(t, t.subscribeAddress)
	if err != nil {
		return nil, err
	}
	subscription, err := c.Subscribe(t.ctx, client.Channel("first"))
	if err != nil {
		return nil, err
	}
	return t.timed(func(d time.Duration) (confirmations int64, err error) {
		for start := now(); err == nil && now()-start < d; confirmations += 2 {
			if err = subscription.Subscribe(t.ctx, client.Channel("second")); err == nil {
				err = subscription.Unsubscribe(t.ctx, client.Channel("second"))
			}
		}
		return confirmations, err
	})
}
