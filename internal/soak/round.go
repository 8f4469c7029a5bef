// Package soak runs real servers under a random load and random faults, and records
// a history for package check. Clients use the generated stubs and the Redis protocol
// directly, so that nothing reconnects, retries or hides an event.
package soak

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

const (
	// bufferBytes is small, so that a reader that is held up is soon cut.
	bufferBytes     = 512 << 10
	maxPayloadBytes = 48 << 10
	// patience is how long anything may take before it counts as hung.
	patience = 45 * time.Second
)

// Config describes one round.
type Config struct {
	// Server and NATSServer are programs. Only a cluster needs the second.
	Server, NATSServer string
	// Directory gets the servers' logs, and their data in the folder "data".
	Directory string
	Seed      uint64
	// Nodes is 1 for a server by itself, or the size of a cluster.
	Nodes int
	// Duration is that of the load, between starting the servers and the final drain.
	Duration time.Duration
}

// A round is one set of servers, from their start to their end.
type round struct {
	Config
	epoch   time.Time
	servers *servers
	clients []*client
	// floods asks any publisher that can for a burst of large messages.
	floods chan struct{}
	// proxies outlive their sessions while a fault holds them up.
	proxies sync.WaitGroup
	// draining tells consumers to leave nothing unanswered.
	draining atomic.Bool

	mu      sync.Mutex // guards the lists; an entry belongs to whoever added it
	history history.History
}

// Run runs one round, and leaves no process behind. It fails if the round could not
// begin or ctx ended; whatever else goes wrong is in the history.
func Run(ctx context.Context, config Config) (*history.History, error) {
	r := &round{Config: config, epoch: time.Now(), floods: make(chan struct{}, 4)}
	r.history = history.History{Seed: config.Seed, Nodes: config.Nodes, BufferBytes: bufferBytes, Durables: durables}
	r.servers = &servers{Config: config, incident: r.incident}
	defer r.servers.close()
	if err := r.servers.start(ctx); err != nil {
		return nil, err
	}
	if err := r.createDurables(ctx); err != nil {
		return nil, err
	}
	r.clients = r.newClients()

	watching, stopWatching := context.WithCancel(ctx)
	var watcher, workers, consumers sync.WaitGroup
	watcher.Go(func() { r.watchForPauses(watching) })
	loading, stopLoading := context.WithTimeout(ctx, config.Duration)
	defer stopLoading()
	consuming, stopConsuming := context.WithCancel(ctx)
	for _, c := range r.clients {
		if c.durable != "" {
			consumers.Go(func() { c.run(ctx, consuming) })
		} else {
			workers.Go(func() { c.run(ctx, loading) })
		}
	}
	workers.Go(func() { r.harmClients(loading) })
	workers.Go(func() { r.harmServers(ctx, loading) })
	workers.Wait()
	r.draining.Store(true)
	for node := range r.Nodes { // which shows too that each has recovered
		if err := r.awaitDrain(ctx, node); err != nil {
			r.incident("%v", err)
			break
		}
	}
	stopConsuming()
	consumers.Wait()
	stopWatching()
	watcher.Wait()
	r.servers.close()
	r.proxies.Wait()
	return &r.history, ctx.Err()
}

func (r *round) now() history.Time { return time.Since(r.epoch) }

func (r *round) incident(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Incidents = append(r.history.Incidents, fmt.Sprintf("at %s: ", r.now())+fmt.Sprintf(format, args...))
}

// A dice makes the choices of one goroutine.
type dice struct{ *rand.Rand }

// newDice gives each name its own sequence, so that timing does not mix them.
func (r *round) newDice(name string) dice {
	hash := fnv.New64()
	hash.Write([]byte(name))
	return dice{rand.New(rand.NewPCG(r.Seed, hash.Sum64()))}
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

func pick[T any](d dice, choices []T) T { return choices[d.IntN(len(choices))] }

// sleep reports whether ctx lasted for the whole of the duration.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return ctx.Err() == nil
	}
}

// retry repeats attempt until it succeeds or patience runs out.
func retry(ctx context.Context, what string, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := attempt(ctx)
		if err == nil {
			return nil
		}
		if !sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
}
