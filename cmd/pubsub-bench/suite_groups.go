package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"
)

var leastShare = &metric{title: "least share", format: func(v float64) string { return fmt.Sprintf("%.1f%%", 100*v) }}

func init() {
	register("groups", suite{
		about: "One pipelining publisher, and a queue group whose members have a connection each. Messages are of 128 B.",
		run: func(ctx context.Context, h *harness) error {
			return h.run(ctx, benchmark{
				name:     "group of 10",
				systems:  []system{{pubsubServer(), pubsubDriver{}, subject}, {natsServer(), natsDriver{}, peer}},
				compared: []*metric{rate, serverCPU},
				shown:    []*metric{clientCPU, leastShare, peakMemory},
				measure:  func(t *trial) (sample, error) { return measureGroup(t, 10) },
			})
		},
	})
}

// A member cannot know which messages are its own. It checks their order, and
// sums their hashes, so that the group as a whole can be checked.
type member struct {
	next     uint64 // above every number so far
	checksum uint64
	count    atomic.Int64 // orders reads of the checksum

	_ [40]byte // keeps members out of one cache line
}

var numberSeed = maphash.MakeSeed()

func (m *member) receive(t *trial, payload []byte) {
	if len(payload) != oneToOne.payloadSize {
		t.fail(fmt.Errorf("a payload of %d bytes arrived with %d", oneToOne.payloadSize, len(payload)))
		return
	}
	number := binary.LittleEndian.Uint64(payload)
	if number < m.next {
		t.fail(fmt.Errorf("a message was repeated or overtaken: got number %d after %d", number, m.next-1))
	}
	m.next = number + 1
	m.checksum += maphash.Comparable(numberSeed, number)
	m.count.Add(1)
}

// A queueGroup is a publisher and the members who share its messages.
type queueGroup struct {
	trial     *trial
	publisher publisher
	window    int64
	members   []member
	sent      int64
	checksum  uint64
}

const groupChannel = "jobs"

func measureGroup(t *trial, size int) (sample, error) {
	g := &queueGroup{trial: t, window: oneToOne.window(t.WindowMiB), members: make([]member, size)}
	subscribers := make([]subscriber, size)
	for i := range subscribers {
		subscribers[i] = subscriber{
			names: []string{groupChannel}, group: "workers", backlog: int(g.window),
			receive: func(payload []byte) { g.members[i].receive(t, payload) },
		}
	}
	err := t.driver.subscribe(t, subscribers)
	if err == nil {
		g.publisher, err = t.driver.publisher(t, nil)
	}
	if err != nil {
		return nil, err
	}
	taken, err := t.timed(g.saturate)
	if err != nil {
		return nil, err
	}
	least, checksum := g.sent, uint64(0)
	for i := range g.members {
		least = min(least, g.members[i].count.Load())
		checksum += g.members[i].checksum
	}
	if checksum != g.checksum {
		return nil, fmt.Errorf("the group did not get each of %d messages exactly once", g.sent)
	}
	taken[leastShare] = float64(least) / float64(g.sent)
	return taken, nil
}

// saturate publishes as fast as the window lets it, a quarter of it at a time.
func (g *queueGroup) saturate(d time.Duration) (int64, error) {
	payload := make([]byte, oneToOne.payloadSize)
	first, burst := g.sent, g.window/4
	for start := now(); now()-start < d; {
		if err := g.await(g.sent + burst - g.window); err != nil {
			return 0, err
		}
		for range burst {
			stamp(payload, 0, g.sent, 0)
			if err := g.publisher.send(groupChannel, payload); err != nil {
				return 0, err
			}
			g.checksum += maphash.Comparable(numberSeed, uint64(g.sent))
			g.sent++
		}
		if err := g.publisher.push(); err != nil {
			return 0, err
		}
	}
	return g.sent - first, g.await(g.sent)
}

func (g *queueGroup) await(count int64) error {
	return g.trial.poll("messages that were published to the group", func() bool {
		var arrived int64
		for i := range g.members {
			arrived += g.members[i].count.Load()
		}
		return arrived >= count
	})
}
