package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// storedChannel is the channel whose messages are kept.
const storedChannel = "orders"

// A keeper is a driver whose server keeps messages on disk. Its caller returns
// once the message is synced.
type keeper interface {
	driver
	// create makes a queue of storedChannel. A peer has only one.
	create(t *trial, queue string) error
	// appender opens a connection for pipelined messages.
	appender(t *trial) (appender, error)
	// consume reads and acknowledges count messages, and returns once the server
	// has the acknowledgements.
	consume(ctx context.Context, t *trial, queue string, count int64, receive func(payload []byte)) error
}

// An appender sends messages to be kept, in order and without waiting for answers.
type appender interface {
	send(channel string, payload []byte) error
	// flush returns once everything sent is on disk.
	flush() error
}

func (call) flush() error { return nil }

// A ledger publishes to queues, and knows what each must then hold.
type ledger struct {
	queues      []string
	payloadSize int
	writers     []*writer
}

// A writer is one publisher of a ledger.
type writer struct {
	appender
	number  int
	sent    int64
	payload []byte
	noise   *rand.PCG
}

// newLedger creates the queues, and one pipelining publisher or else so many
// callers that wait for each answer.
func newLedger(t *trial, queues, waitingCallers, payloadSize int) (*ledger, error) {
	k := t.driver.(keeper)
	l := &ledger{payloadSize: payloadSize}
	for i := range queues {
		l.queues = append(l.queues, fmt.Sprint("queue-", i))
		if err := k.create(t, l.queues[i]); err != nil {
			return nil, fmt.Errorf("creating a queue: %w", err)
		}
	}
	open := k.appender
	if waitingCallers > 0 {
		open = func(t *trial) (appender, error) { return k.caller(t) }
	}
	shared, err := open(t)
	for i := range max(1, waitingCallers) {
		l.writers = append(l.writers, &writer{
			appender: shared, number: i, payload: make([]byte, payloadSize), noise: rand.NewPCG(t.Seed, uint64(i)),
		})
	}
	return l, err
}

// write sends count messages. Their bytes are random, so that no store gains by compressing.
func (w *writer) write(count int64) error {
	for range count {
		for rest := w.payload[stampSize:]; len(rest) >= 8; rest = rest[8:] {
			binary.LittleEndian.PutUint64(rest, w.noise.Uint64())
		}
		stamp(w.payload, w.number, w.sent, 0)
		if err := w.send(storedChannel, w.payload); err != nil {
			return err
		}
		w.sent++
	}
	return nil
}

// publish writes for about the given time, and returns how many messages reached the disk.
func (l *ledger) publish(d time.Duration) (int64, error) {
	before, start := l.total(), now()
	var writing errgroup.Group
	for _, w := range l.writers {
		step := int64(256) // between looks at the clock
		if _, waits := w.appender.(call); waits {
			step = 1
		}
		writing.Go(func() error {
			for done := false; !done; done = now()-start >= d {
				if err := w.write(step); err != nil {
					return err
				}
			}
			return w.flush()
		})
	}
	err := writing.Wait()
	return l.total() - before, err
}

func (l *ledger) total() (sent int64) {
	for _, w := range l.writers {
		sent += w.sent
	}
	return sent
}

// audit empties every queue through t, checking that each had every message, once
// and in order. It calls arrived, if that is not nil, with each one.
func (l *ledger) audit(t *trial, arrived func()) (deliveries int64, err error) {
	const slowestDelivery = 20 * time.Microsecond
	count := l.total()
	expected := flow{
		workload: workload{publishers: len(l.writers), payloadSize: l.payloadSize},
		trial:    t, route: []string{storedChannel}, stride: 1 << 30,
	}
	for _, queue := range l.queues {
		sink := expected.newSink([]int64{0})
		receive := sink.receive
		if arrived != nil {
			receive = func(payload []byte) { arrived(); sink.receive(payload) }
		}
		ctx, cancel := context.WithTimeout(t.ctx, patience+time.Duration(count)*slowestDelivery)
		err := t.driver.(keeper).consume(ctx, t, queue, count, receive)
		cancel()
		if err != nil {
			return 0, fmt.Errorf("reading the %d messages of %s: %w", count, queue, err)
		}
		for i, w := range l.writers {
			if got := sink.lanes[i].next; got != w.sent {
				return 0, fmt.Errorf("%s had %d of publisher %d's %d messages", queue, got, i, w.sent)
			}
		}
	}
	return count * int64(len(l.queues)), nil
}
