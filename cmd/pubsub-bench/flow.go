package main

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// patience is how long the harness waits for anything to move.
const patience = 20 * time.Second

// A flow is a workload connected to a system.
type flow struct {
	workload
	trial *trial
	route []string
	// Counts of one publisher's messages: how many may be undelivered, and the
	// step in which subscribers report progress and latency is sampled.
	window, stride int64
	sources        []*source
	sinks          []*sink
}

// A pace publishes for about the given time, and stops at the end of a stride.
type pace func(s *source, d time.Duration) error

// measure connects the workload and times it at the given pace.
func (w workload) measure(t *trial, p pace) (sample, error) {
	f, err := w.connect(t, w.window(t.WindowMiB))
	if err != nil {
		return nil, err
	}
	return f.measure(p)
}

// connect subscribes, then opens the publishers.
func (w workload) connect(t *trial, window int64) (*flow, error) {
	plan := w.plan(t.Seed)
	stride := int64(1) << (bits.Len64(uint64(min(max(window/16, 1), 256))) - 1)
	f := &flow{workload: w, trial: t, route: plan.route, window: window, stride: stride}

	subscribers := make([]subscriber, w.subscribers)
	for i, names := range plan.names {
		f.sinks = append(f.sinks, f.newSink(plan.positions[i]))
		subscribers[i] = subscriber{
			names: names, patterns: w.patterns, headers: w.headers, receive: f.sinks[i].receive,
			backlog: (int(window)/w.channels + 2) * len(names) * w.publishers,
		}
	}
	if err := t.driver.subscribe(t, subscribers); err != nil {
		return nil, fmt.Errorf("subscribing: %w", err)
	}

	open := func() (publisher, error) { return t.driver.publisher(t, w.headers) }
	if w.waiting {
		open = sync.OnceValues(func() (publisher, error) { return t.driver.caller(t) })
	}
	for number := range w.publishers {
		p, err := open()
		if err != nil {
			return nil, fmt.Errorf("connecting a publisher: %w", err)
		}
		f.sources = append(f.sources, &source{
			flow: f, number: number, publisher: p, payload: make([]byte, w.payloadSize), sent: f.firstMessage(number),
		})
	}
	return f, nil
}

// firstMessage spaces publishers out along the route. In step, they would keep
// each channel warm in the server's caches for one another.
func (f *flow) firstMessage(publisher int) int64 {
	return int64(publisher*f.channels/f.publishers) &^ (f.stride - 1)
}

func (f *flow) measure(p pace) (sample, error) {
	taken, err := f.trial.timed(func(d time.Duration) (int64, error) {
		f.takeLatencies() // the warm-up's
		return f.run(p, d)
	})
	if err != nil {
		return nil, err
	}
	if latencies := f.takeLatencies(); len(latencies) > 0 {
		slices.Sort(latencies)
		taken[latencyP50] = float64(percentile(latencies, 50))
		taken[latencyP99] = float64(percentile(latencies, 99))
	}
	return taken, nil
}

// run publishes and waits until everything has arrived. It returns the number of
// deliveries, or of publishes if there is no subscriber.
func (f *flow) run(p pace, d time.Duration) (int64, error) {
	var published int64
	var running sync.WaitGroup
	for _, s := range f.sources {
		published -= s.sent
		running.Go(func() {
			err := p(s, d)
			if err == nil {
				err = s.await(s.sent)
			}
			if err != nil {
				f.trial.fail(err)
			}
		})
	}
	running.Wait()
	for _, s := range f.sources {
		published += s.sent
	}
	return published * int64(max(1, f.audience)), context.Cause(f.trial.ctx)
}

func (f *flow) takeLatencies() (latencies []time.Duration) {
	for _, s := range f.sinks {
		latencies = append(latencies, s.takeLatencies()...)
	}
	return latencies
}

// A source is one publisher of a flow.
type source struct {
	*flow
	number    int
	publisher publisher
	payload   []byte
	sent      int64 // the number of its next message
}

// saturate publishes as fast as the window lets it, a quarter of it at a time.
func (s *source) saturate(d time.Duration) error {
	// A system that would take seconds over a full window (Redis, with many
	// patterns) gets as many messages as it has been taking in this long.
	const longestQueue = 250 * time.Millisecond
	start, first := now(), s.sent
	for elapsed := time.Duration(0); elapsed < d; elapsed = now() - start {
		recent := (s.sent - first) * int64(longestQueue) / int64(max(elapsed, longestQueue))
		window := min(s.window, max(recent, 4*s.stride))
		burst := max(window/4/s.stride, 1) * s.stride
		if err := s.emit(burst, window, now); err != nil {
			return err
		}
	}
	return nil
}

// emit sends count messages once they fit in the window. Those sampled for
// latency carry the time that sentAt gives.
func (s *source) emit(count, window int64, sentAt func() time.Duration) error {
	// Subscribers report whole strides only.
	if err := s.await((s.sent + count - window + s.stride - 1) &^ (s.stride - 1)); err != nil {
		return err
	}
	position := int(s.sent % int64(len(s.route)))
	for range count {
		var at time.Duration
		if s.sent&(s.stride-1) == 0 {
			at = sentAt()
		}
		stamp(s.payload, s.number, s.sent, at)
		if err := s.publisher.send(s.route[position], s.payload); err != nil {
			return err
		}
		s.sent++
		if position++; position == len(s.route) {
			position = 0
		}
	}
	return s.publisher.push()
}

// await returns when every subscriber has its share of the messages numbered below count.
func (s *source) await(count int64) error {
	for i, sink := range s.sinks {
		lane := &sink.lanes[s.number]
		for lane.reached.Load() < count {
			select {
			case <-lane.moved:
			case <-s.trial.ctx.Done():
				return context.Cause(s.trial.ctx)
			case <-time.After(patience):
				return fmt.Errorf("messages were lost: subscriber %d has waited %s for publisher %d's messages before number %d",
					i, patience, s.number, count)
			}
		}
	}
	return context.Cause(s.trial.ctx)
}
