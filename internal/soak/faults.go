package soak

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pubsub/pubsub/internal/child"
	"github.com/pubsub/pubsub/internal/soak/history"
)

// overlong takes a fault past a node's lease, and past what the pacing checker lets a
// publisher wait.
const overlong = 3 * time.Second

// inject records a fault around the function that does the harm and undoes it.
func (r *round) inject(f *history.Fault, harm func()) {
	f.Start = r.now()
	harm()
	f.End = r.now()
	r.recordFault(f)
}

func (r *round) recordFault(f *history.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Faults = append(r.history.Faults, f)
}

// deal yields the kinds in one shuffled pass after another, so that even a short round
// has a variety.
func deal(d dice, kinds ...history.FaultKind) func(func(history.FaultKind) bool) {
	return func(yield func(history.FaultKind) bool) {
		for {
			for _, i := range d.Perm(len(kinds)) {
				if !yield(kinds[i]) {
					return
				}
			}
		}
	}
}

// harmClients lets faults overlap, but not on one client.
func (r *round) harmClients(loading context.Context) {
	d := r.newDice("harm to clients")
	victims := slices.DeleteFunc(slices.Clone(r.clients), func(c *client) bool { return c.steady })
	harmed := make([]sync.Mutex, len(victims))
	var faults sync.WaitGroup
	defer faults.Wait()
	for kind := range deal(d, history.Cut, history.Stall, history.Blackhole, history.FreezeReader) {
		if !sleep(loading, d.between(100*time.Millisecond, 600*time.Millisecond)) {
			return
		}
		i, duration := d.IntN(len(victims)), d.between(200*time.Millisecond, 2500*time.Millisecond)
		flood := d.oneIn(2)
		if flood && d.oneIn(3) {
			duration += overlong
		}
		if c := victims[i]; c.proxy.Load() != nil && harmed[i].TryLock() {
			faults.Go(func() {
				defer harmed[i].Unlock()
				r.inject(&history.Fault{Kind: kind, Client: c.name}, func() { c.suffer(loading, kind, duration, flood) })
			})
		}
	}
}

func (c *client) suffer(ctx context.Context, kind history.FaultKind, duration time.Duration, flood bool) {
	p := c.proxy.Load()
	switch kind {
	case history.Cut:
		p.cut()
	case history.Blackhole:
		// The client gives up first, and is back before the server knows that it left.
		p.blackholed.Store(true)
		sleep(ctx, duration/2)
		_ = p.near.Close()
		sleep(ctx, duration/2)
		p.cut()
	default:
		held := &c.stalled
		if kind == history.FreezeReader {
			held = &c.frozen
		}
		defer held.shut()()
		if flood {
			c.round.flood(c.protocol)
		}
		sleep(ctx, duration)
	}
}

// flood asks for enough large messages to overflow a subscriber that is not reading.
func (r *round) flood(p protocol) {
	floods := 1
	if p.listener() == "redis" {
		floods = 3 // with no flow control of its own, it has the kernel's buffers to fill first
	}
	for range floods {
		select {
		case r.floods <- struct{}{}:
		default:
		}
	}
}

// harmServers does one harm at a time, and has undone the last when it returns.
func (r *round) harmServers(ctx, loading context.Context) {
	d := r.newDice("harm to servers")
	kinds := []history.FaultKind{history.Terminate, history.Kill, history.FreezeNode, history.Revoke}
	if r.Nodes > 1 {
		kinds = append(kinds, history.LoseNATS)
	}
	// The clients first get time to give every checker its cases.
	sleep(loading, r.Duration/10)
	for kind := range deal(d, kinds...) {
		calm := d.between(500*time.Millisecond, 2*time.Second)
		if r.Nodes == 1 && d.oneIn(4) {
			calm += 2 * overlong
		}
		if !sleep(loading, calm) {
			return
		}
		f := &history.Fault{Kind: kind, Node: d.IntN(r.Nodes)}
		duration := d.between(100*time.Millisecond, 1500*time.Millisecond)
		if r.Nodes > 1 && kind != history.Revoke && d.oneIn(2) {
			duration += overlong
		}
		var err error
		r.inject(f, func() { err = r.harmServer(ctx, f, func() { sleep(loading, duration) }) })
		if err != nil {
			r.incident("after the fault %s: %v", kind, err)
			return
		}
	}
}

func (r *round) harmServer(ctx context.Context, f *history.Fault, wait func()) error {
	s := r.servers
	switch f.Kind {
	case history.Terminate:
		return s.restartNode(ctx, f.Node, func(p *process) { p.terminate(ctx) })
	case history.Kill:
		return s.restartNode(ctx, f.Node, (*process).kill)
	case history.FreezeNode:
		s.nodes[f.Node].Signal(child.Freeze)
		wait()
		s.nodes[f.Node].Signal(child.Thaw)
		return nil
	case history.LoseNATS:
		s.nats[f.Node].kill()
		wait()
		return s.startNATSServer(ctx, f.Node)
	default:
		if err := s.reloadUsers(ctx, true); err != nil {
			return err
		}
		f.From = r.now()
		wait()
		f.Until = r.now()
		return s.reloadUsers(ctx, false)
	}
}

// watchForPauses records when the machine is too busy to run the clients. The server
// stops waiting for a reader after 0.5 s, so one that was paused is not a healthy one.
func (r *round) watchForPauses(ctx context.Context) {
	const tick, tooLong = 20 * time.Millisecond, 200 * time.Millisecond
	for last := r.now(); sleep(ctx, tick); {
		now := r.now()
		if now-last > tooLong {
			r.recordFault(&history.Fault{Kind: history.Pause, Start: last, End: now})
		}
		last = now
	}
}
