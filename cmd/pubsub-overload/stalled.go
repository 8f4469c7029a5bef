//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
)

// A stalled floods subscribers that read nothing, each with its own connection and
// channel. The same publisher feeds healthy ones just as fast.
type stalled struct {
	protocol
	payloadBytes int
}

func (s stalled) run(ctx context.Context, t trial) error {
	const (
		healthyCount = 10
		floodBytes   = 6 << 30 // fills the sockets, and then all buffers several times over
	)
	channels, healthy := numbered("stalled.%d", 0, t.scaled(1000)), numbered("healthy.%d", 0, healthyCount)
	if err := each(len(channels), func(i int) error { return s.join(ctx, t.process, "subscribe", channels[i:i+1]) }); err != nil {
		return err
	}
	rounds := uint64(max(t.scaled(floodBytes), floodBytes/3) / len(channels) / s.payloadBytes)
	tasks, running := errgroup.WithContext(ctx)
	for _, channel := range healthy {
		stream, err := subscribe(running, t.stub(ctx, grpc.WithStaticStreamWindowSize(mib)), "subscribe", channel)
		if err != nil {
			return err
		}
		tasks.Go(func() error { return stream.follow(0, rounds) })
	}

	cut := 0
	tasks.Go(func() error {
		stream, err := t.stub(ctx).PublishStream(running)
		if err != nil {
			return err
		}
		payload := make([]byte, s.payloadBytes)
		for round := range rounds {
			binary.BigEndian.PutUint64(payload, round)
			cut = 0
			for batch := range slices.Chunk(slices.Concat(channels, healthy), mib/s.payloadBytes) {
				receivers, err := publish(stream, batch, payload)
				if err != nil {
					return err
				}
				for _, count := range receivers {
					cut += 1 - int(count)
				}
			}
		}
		return nil
	})
	if err := tasks.Wait(); err != nil {
		return fmt.Errorf("a healthy client: %w", err)
	}
	atLeast(t.report, fmt.Sprintf("stalled subscribers cut, of %d", len(channels)), cut, 1)
	t.row("messages that healthy subscribers got in order", fmt.Sprint(healthyCount*rounds), "all", true) // or follow had failed
	return nil
}
