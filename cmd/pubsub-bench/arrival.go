package main

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A payload starts with a stamp: the publisher's number in the top bits of a word
// and the message's number in the rest, then the time of sending, which
// is zero in a message that is not sampled for latency.
const (
	stampSize    = 16
	sequenceBits = 48
)

func stamp(payload []byte, publisher int, sequence int64, sentAt time.Duration) {
	binary.LittleEndian.PutUint64(payload, uint64(publisher)<<sequenceBits|uint64(sequence))
	binary.LittleEndian.PutUint64(payload[8:], uint64(sentAt))
}

var epoch = time.Now()

// now reads the monotonic clock that publishers and subscribers share.
func now() time.Duration { return time.Since(epoch) }

// A sink checks that one subscriber gets exactly its messages, once and in order.
// An ordinary message costs it no clock read, lock or atomic operation.
type sink struct {
	payloadSize int
	gaps        []int64 // from each of the subscriber's messages to its next, in a cycle
	stride      int64   // a power of two
	lanes       []lane  // one for each publisher
	fail        func(error)

	mutex     sync.Mutex
	latencies []time.Duration
}

// A lane is the traffic from one publisher to one subscriber.
type lane struct {
	next int64 // the message that must come next
	gap  int   // index into sink.gaps

	// reached is a value that next has had: all before it arrived. It is stored,
	// and moved is signalled, whenever next enters another stride.
	reached atomic.Int64
	moved   chan struct{}

	_ [32]byte // keeps the lanes of different subscribers out of one cache line
}

// newSink expects the messages at the given positions of the flow's route.
func (f *flow) newSink(positions []int64) *sink {
	s := &sink{payloadSize: f.payloadSize, stride: f.stride, lanes: make([]lane, f.publishers), fail: f.trial.fail}
	for i, position := range positions[1:] {
		s.gaps = append(s.gaps, position-positions[i])
	}
	s.gaps = append(s.gaps, positions[0]+int64(len(f.route))-positions[len(positions)-1])
	for i := range s.lanes {
		l := &s.lanes[i]
		for l.next = positions[0]; l.next < f.firstMessage(i); {
			l.advance(s.gaps)
		}
		l.reached.Store(l.next)
		l.moved = make(chan struct{}, 1)
	}
	return s
}

func (l *lane) advance(gaps []int64) {
	l.next += gaps[l.gap]
	if l.gap++; l.gap == len(gaps) {
		l.gap = 0
	}
}

func (s *sink) receive(payload []byte) {
	if len(payload) != s.payloadSize {
		s.fail(fmt.Errorf("a payload of %d bytes arrived with %d", s.payloadSize, len(payload)))
		return
	}
	word := binary.LittleEndian.Uint64(payload)
	publisher, sequence := int(word>>sequenceBits), int64(word&(1<<sequenceBits-1))
	if publisher >= len(s.lanes) {
		s.fail(fmt.Errorf("a message arrived from publisher %d, who does not exist", publisher))
		return
	}
	l := &s.lanes[publisher]
	if sequence != l.next {
		fault := "lost or overtaken"
		if sequence < l.next {
			fault = "repeated or misrouted"
		}
		s.fail(fmt.Errorf("a message was %s: got number %d of publisher %d in place of %d", fault, sequence, publisher, l.next))
		return
	}
	if sentAt := time.Duration(binary.LittleEndian.Uint64(payload[8:])); sentAt != 0 {
		s.record(now() - sentAt)
	}
	l.advance(s.gaps)
	if l.next^sequence >= s.stride {
		l.reached.Store(l.next)
		select {
		case l.moved <- struct{}{}:
		default:
		}
	}
}

func (s *sink) record(latency time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.latencies = append(s.latencies, latency)
}

// takeLatencies returns what was recorded since the last call.
func (s *sink) takeLatencies() []time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	latencies := s.latencies
	s.latencies = nil
	return latencies
}
