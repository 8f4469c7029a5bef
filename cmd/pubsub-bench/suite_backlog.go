package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"
)

var (
	fillingMemory = &metric{title: "peak memory, filling", format: formatBytes}
	readingMemory = &metric{title: "peak memory, reading", format: formatBytes}
	firstDelivery = &metric{title: "start to first delivery", format: formatNanoseconds}
	fillingRate   = &metric{title: "stored per second", format: formatCount}
	readingRate   = &metric{title: "read per second", format: formatCount}
)

func init() {
	register("backlog", suite{
		about: "One durable is filled with messages of 1,000 B. The server is killed and started again, and all are read. Measured once.",
		run: func(ctx context.Context, h *harness) error {
			// The measurement starts its own servers, one after the other.
			unstarted := server{pubsubProgram.name, func(*trial) (endpoints, error) { return endpoints{}, nil }}
			return h.run(ctx, benchmark{
				name:     fmt.Sprintf("backlog of %d MB", h.BacklogMB),
				systems:  []system{{unstarted, pubsubDriver{}, subject}},
				compared: []*metric{fillingMemory},
				shown:    []*metric{firstDelivery, readingMemory, fillingRate, readingRate},
				once:     true,
				measure:  measureBacklog,
			})
		},
	})
}

func measureBacklog(outer *trial) (sample, error) {
	const payloadSize = 1000
	count := int64(outer.BacklogMB) * 1e6 / payloadSize
	onFolder := system{durableServer("--data-dir", filepath.Join(outer.directory, "backlog")), outer.driver, subject}

	var l *ledger
	filling, err := outer.try(outer.ctx, onFolder, func(t *trial) (_ sample, err error) {
		if l, err = newLedger(t, 1, 0, payloadSize); err != nil {
			return nil, err
		}
		return t.clocked(func() (int64, error) {
			if err := l.writers[0].write(count); err != nil {
				return 0, err
			}
			return count, l.writers[0].flush()
		})
	})
	if err != nil {
		return nil, err
	}

	var served time.Duration
	started := now()
	reading, err := outer.try(outer.ctx, onFolder, func(t *trial) (sample, error) {
		return t.clocked(func() (int64, error) {
			return l.audit(t, func() {
				if served == 0 {
					served = now()
				}
			})
		})
	})
	return sample{
		fillingMemory: filling[peakMemory], fillingRate: filling[rate],
		readingMemory: reading[peakMemory], readingRate: reading[rate],
		firstDelivery: float64(served - started),
	}, err
}
