package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

func init() {
	register("latency", suite{about: "From publish to delivery, one-to-one at 128 B.", run: runLatency})
}

func runLatency(ctx context.Context, h *harness) error {
	err := h.run(ctx, benchmark{
		name:     "one in flight",
		systems:  append(standardSystems(), system{redisServer(redisProgram), goRedisDriver{}, peer}),
		compared: []*metric{latencyP50, latencyP99},
		shown:    []*metric{rate, serverCPU},
		measure: func(t *trial) (sample, error) {
			f, err := oneToOne.connect(t, 1)
			if err != nil {
				return nil, err
			}
			return f.measure((*source).saturate)
		},
	})
	const openLoop = "open loop"
	if err != nil || !h.wants(openLoop) {
		return err
	}

	peers := slices.DeleteFunc(standardSystems(), func(s system) bool { return s.role != peer })
	peaks, err := h.measure(ctx, oneToOne.throughput("peak rate", peers))
	if err != nil {
		return err
	}
	best := peaks.bestPeer(rate)
	if best == nil {
		fmt.Fprintln(h.progress, "open loop: left out, since it takes its rate from a peer")
		return nil
	}
	perSecond := best.median(rate) / 2
	return h.run(ctx, benchmark{
		name:     fmt.Sprintf("%s at half of %s's peak", openLoop, best.system.server.name),
		systems:  standardSystems(),
		compared: []*metric{latencyP99, latencyP50},
		shown:    []*metric{rate, serverCPU},
		measure:  func(t *trial) (sample, error) { return oneToOne.measure(t, steady(perSecond)) },
	})
}

// steady publishes on a schedule that does not wait for the system. Latency runs
// from when a message was due, so a stall counts against all that it delays.
func steady(perSecond float64) pace {
	const tick = 250 * time.Microsecond
	return func(s *source, d time.Duration) error {
		start, first := now(), s.sent
		metronome, err := newMetronome(tick)
		if err != nil {
			return err
		}
		defer metronome.Close()

		perTick := perSecond * tick.Seconds()
		total := (int64(perSecond*d.Seconds())/s.stride + 1) * s.stride
		dueAt := func() time.Duration { return start + tick*time.Duration(1+float64(s.sent-first)/perTick) }
		expirations := make([]byte, 8)
		for s.sent-first < total {
			due := min(int64(float64((now()-start)/tick)*perTick), total) - (s.sent - first)
			if due > 0 {
				err = s.emit(min(due, s.window/4), s.window, dueAt)
			} else {
				_, err = metronome.Read(expirations)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}
