package main

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pubsub/pubsub/internal/child"
)

// A trial is one measurement of one system, on servers started for it alone.
// It owns every process, connection and goroutine of that measurement.
type trial struct {
	*harness
	system
	endpoints

	ctx       context.Context // ends at the first failure, or with the trial
	fail      context.CancelCauseFunc
	directory string // for the servers' files; removed afterwards
	servers   []*os.Process

	cleanups   []func()
	goroutines sync.WaitGroup
}

// try starts a system, measures it and takes it down.
func (h *harness) try(ctx context.Context, s system, measure func(*trial) (sample, error)) (sample, error) {
	runtime.GC() // the last trial's garbage is not this one's cost
	directory, err := os.MkdirTemp("", "pubsub-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(directory)

	t := &trial{harness: h, system: s, directory: directory}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.end()

	var taken sample
	if t.endpoints, err = s.server.start(t); err == nil {
		taken, err = measure(t)
	}
	if cause := context.Cause(t.ctx); cause != nil {
		return nil, cause
	}
	return taken, err
}

func (t *trial) end() {
	t.fail(nil)
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	t.goroutines.Wait()
}

// cleanup has f called when the trial ends, last added first.
func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// closeAtEnd is cleanup for a connection, whose last error no longer matters.
func (t *trial) closeAtEnd(connection interface{ Close() error }) {
	t.cleanup(func() { _ = connection.Close() })
}

// spawn runs f, which must return once t.ctx has ended and the cleanups have
// run. An error before then fails the trial.
func (t *trial) spawn(f func() error) {
	t.goroutines.Go(func() {
		if err := f(); err != nil {
			t.fail(err)
		}
	})
}

// pause waits, unless the trial fails first.
func (t *trial) pause(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}

// timed warms up with work and then measures it. Work keeps going for about the
// time given, finishes what it began, and returns how many operations it did.
func (t *trial) timed(work func(d time.Duration) (operations int64, err error)) (sample, error) {
	if _, err := work(t.Duration / 4); err != nil {
		return nil, err
	}
	return t.clocked(func() (int64, error) { return work(t.Duration) })
}

// clocked measures work that can be done only once.
func (t *trial) clocked(work func() (operations int64, err error)) (sample, error) {
	before, err := t.usage()
	if err != nil {
		return nil, err
	}
	start := time.Now()
	operations, err := work()
	if err != nil {
		return nil, err
	}
	elapsed := time.Since(start)
	after, err := t.usage()
	if err != nil {
		return nil, err
	}
	return sample{
		rate:       float64(operations) / elapsed.Seconds(),
		serverCPU:  float64(after.serverCPU-before.serverCPU) / float64(operations),
		clientCPU:  float64(after.ownCPU-before.ownCPU) / float64(operations),
		peakMemory: float64(after.peakBytes),
	}, nil
}

// usage is what the trial's servers together, and the harness, have used so far.
type usage struct {
	serverCPU, ownCPU        time.Duration
	residentBytes, peakBytes int64
}

func (t *trial) usage() (total usage, err error) {
	for _, server := range t.servers {
		cpu, err := child.CPUTime(server.Pid)
		if err != nil {
			return usage{}, err
		}
		resident, peak, err := child.Memory(server.Pid)
		if err != nil {
			return usage{}, err
		}
		total.serverCPU += cpu
		total.residentBytes += resident
		total.peakBytes += peak
	}
	total.ownCPU, err = child.CPUTime(os.Getpid())
	return total, err
}
