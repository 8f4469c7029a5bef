package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	memoryTick = 100 * time.Millisecond
	// minHeadroom keeps the collector from running without pause on a small heap.
	minHeadroom = 64 << 20
	// ballastBytes, which are never touched and so take no memory, space out the collections
	// of a small heap. That pays where gRPC or NATS's client allocates for each message: in
	// the benchmarks of unary callers and of one-to-one across nodes.
	ballastBytes = 16 << 20

	// A tick is quiet if it allocates less than quietBytes, and a heap is worth
	// collecting from idleHeapBytes.
	quietBytes    = 1 << 20
	idleHeapBytes = ballastBytes + 24<<20
	// quietTicks pass before the first collection, and twice as many before each next.
	quietTicks = 20
)

// A memoryUse is a reading of the runtime's figures.
type memoryUse struct {
	needed     int64 // the live heap, stacks and the runtime's own
	heap       int64 // garbage included
	allocated  int64 // ever
	goroutines int64
}

func readMemoryUse() memoryUse {
	read := func(name string) int64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	return memoryUse{
		needed:     read("/gc/heap/live:bytes") + read("/memory/classes/heap/stacks:bytes") + read("/memory/classes/metadata/other:bytes"),
		heap:       read("/memory/classes/heap/objects:bytes"),
		allocated:  read("/gc/heap/allocs:bytes"),
		goroutines: int64(runtime.NumGoroutine()),
	}
}

// governMemory steers the collector until ctx ends, unless GOGC or GOMEMLIMIT does.
// Left alone, it would run many times a second on a small heap, let full buffers cost
// twice their limit, and keep what a load left behind for minutes.
func governMemory(ctx context.Context, totalBufferBytes int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	ballast := make([]byte, ballastBytes)
	defer runtime.KeepAlive(ballast)
	ticker := time.NewTicker(memoryTick)
	defer ticker.Stop()
	var (
		calm  calmness
		limit int64
	)
	for {
		use := readMemoryUse()
		if next := memoryLimit(totalBufferBytes, use.needed); next != limit {
			limit = next
			debug.SetMemoryLimit(limit) // which stops the world
		}
		if calm.shouldCollect(use) {
			runtime.GC() // a pool lets go at the second collection
			debug.FreeOSMemory()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// memoryLimit is a quarter above the limit on all buffers. It gives way to a process
// that needs more, as for millions of subscriptions, where a fixed limit would have
// the collector run all the time.
func memoryLimit(totalBufferBytes, needed int64) int64 {
	const step = 1 << 20
	return max(totalBufferBytes/4*5, (needed+max(needed/8, minHeadroom))/step*step, totalBufferBytes)
}

// A calmness finds the moments at which to collect after a load.
type calmness struct {
	allocated, goroutines int64 // at the last tick, and at most since the load
	ticks, due            int
}

func (c *calmness) shouldCollect(use memoryUse) bool {
	// Clients that leave allocate little, but take their goroutines with them.
	if c.due == 0 || use.allocated-c.allocated > quietBytes || use.goroutines < c.goroutines/4*3 {
		c.ticks, c.due, c.goroutines = 0, quietTicks, 0
	}
	c.allocated, c.goroutines = use.allocated, max(c.goroutines, use.goroutines)
	if c.ticks++; c.ticks < c.due {
		return false
	}
	c.due *= 2
	return use.heap > idleHeapBytes
}
