//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
)

// memoryBound is what the server must stay within, whatever its clients do here.
var memoryBound = size(server.DefaultConfig().TotalBufferBytes * 3 / 2)

const (
	// longestWait is the most that overload may delay a client that has no part in it.
	longestWait = span(2 * time.Second)

	// What an idle server may have gained, and how long it has to get there. That
	// outlasts the snapshot of a listing.
	spareGoroutines = 10
	spareHeap       = 32 * mib
	settleWithin    = time.Minute
)

// A trial is one scenario's server and report.
type trial struct {
	*process
	*report
}

// beside makes a scenario of a load. It runs beside a bystander, and within memoryBound.
func beside(load func(context.Context, trial) error) func(context.Context, *report) error {
	return func(ctx context.Context, r *report) error {
		return withServer(ctx, r.options, func(ctx context.Context, p *process) error {
			t := trial{p, r}
			return t.thenIdle(ctx, func(ctx context.Context) error {
				stop, err := startBystander(ctx, p)
				if err != nil {
					return err
				}
				err = load(ctx, t)
				slowest, disturbed := stop()
				if peak := p.peak(); peak > 0 {
					atMost(r, "peak resident memory", peak, memoryBound)
				}
				atMost(r, "a bystander's slowest round", slowest, longestWait)
				return errors.Join(err, disturbed)
			})
		})
	}
}

// thenIdle runs a load, closes its connections, and checks that the server returns to
// what it was before and then stops promptly, though a silent client is connected.
func (t trial) thenIdle(ctx context.Context, load func(context.Context) error) error {
	measure := func() ([]float64, error) { return t.metrics(ctx, "go_goroutines", "go_memstats_heap_alloc_bytes") }
	// The server logs its address before it starts its gRPC workers.
	greeting, hangUp := context.WithCancel(ctx)
	_, err := countPatterns(greeting, t.process)
	if hangUp(); err != nil {
		return err
	}
	before, err := measure()
	if err != nil {
		return err
	}
	loaded, unload := context.WithCancel(ctx)
	err = load(loaded)
	if unload(); err != nil {
		return err
	}

	goroutines, heap := int(before[0])+spareGoroutines, size(before[1])+spareHeap
	for start := time.Now(); ; pause(ctx, time.Second/2) {
		now, err := measure()
		if err != nil {
			return err
		}
		idle := int(now[0]) <= goroutines && size(now[1]) <= heap
		if idle || time.Since(start) > settleWithin {
			t.row("goroutines and heap afterwards", fmt.Sprintf("%.0f and %s after %.0fs", now[0], size(now[1]), time.Since(start).Seconds()),
				fmt.Sprintf("≤ %d and %s", goroutines, heap), idle)
			break
		}
	}

	for protocol := range t.addresses {
		if _, err := t.dial(ctx, protocol); err != nil {
			return err
		}
	}
	pause(ctx, 5*pollEvery) // for the server to accept them
	start := time.Now()
	t.Stop(ctx, syscall.SIGTERM) // withServer reports a failure
	atMost(t.report, "shutdown", since(start), longestWait)
	return nil
}

// startBystander starts a client that, round after round, subscribes to a pattern,
// publishes a numbered message and receives it.
func startBystander(ctx context.Context, p *process) (stop func() (slowest span, err error), err error) {
	const channel = "bystander.news"
	stub := p.stub(ctx)
	stream, err := subscribe(ctx, stub, "subscribe", channel)
	if err != nil {
		return nil, err
	}
	round := func(number uint64) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if _, err := subscribe(ctx, stub, "psubscribe", "bystander.other.*"); err != nil {
			return err
		}
		if _, err := stub.Publish(ctx, &pubsubv1.PublishRequest{Channel: channel, Payload: binary.BigEndian.AppendUint64(nil, number)}); err != nil {
			return err
		}
		return stream.follow(number, number+1)
	}

	running, finish := context.WithCancel(ctx)
	var rounds errgroup.Group
	var slowest span
	rounds.Go(func() error {
		for number := uint64(0); running.Err() == nil; number++ {
			start := time.Now()
			if err := round(number); err != nil {
				return fmt.Errorf("the bystander: %w", err)
			}
			slowest = max(slowest, since(start))
			pause(running, pollEvery)
		}
		return nil
	})
	return func() (span, error) {
		finish()
		err := rounds.Wait()
		return slowest, err
	}, nil
}

// follow receives the messages numbered from next until end, and fails at any other.
func (s subscription) follow(next, end uint64) error {
	for next < end {
		response, err := s.Recv()
		if err != nil {
			return err
		}
		for _, event := range response.GetEvents() {
			if payload := event.GetMessage().GetPayload(); len(payload) < 8 || binary.BigEndian.Uint64(payload) != next {
				return fmt.Errorf("got %.80v in place of message %d", event, next)
			}
			next++
		}
	}
	return nil
}
