package soak

import (
	"bytes"
	"encoding/binary"
	"strings"
	"sync"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

const (
	floodChannel = "live.flood"
	// A flood is four times a subscriber's buffer.
	floodMessageBytes, floodMessages = 32 << 10, 64
	// window is how many batches a pipelining publisher leaves unanswered.
	window = 8
)

var (
	liveChannels = []string{"live.a", "live.b", "live.c", "live.ab", history.Guarded}
	keptChannels = []string{"kept.a", "kept.b"}
	overlongName = "live." + strings.Repeat("x", 1020)
)

// A publisher is a protocol's way to publish. One goroutine sends, and another receives.
type publisher interface {
	// send leaves it to receive to report a failure, which alone knows the reason.
	send(batch []*history.Publish)
	// receive answers the oldest unanswered batch.
	receive(batch []*history.Publish) error
}

func publish(s *session) error {
	p, err := s.newPublisher()
	if err != nil {
		return err
	}
	unanswered := make(chan []*history.Publish, window)
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for batch := range unanswered {
			if s.ctx.Err() != nil {
				continue
			}
			if err := p.receive(batch); err != nil {
				s.end(err)
			}
		}
	})
	for s.pause(60 * time.Millisecond) {
		batch := s.newBatch()
		unanswered <- batch
		p.send(batch)
	}
	close(unanswered)
	receiving.Wait()
	return nil
}

func (s *session) newPublisher() (publisher, error) {
	if s.protocol.listener() == "redis" {
		return s.dialRedis()
	}
	return s.newGRPCPublisher()
}

// newBatch chooses a batch, and records it as begun.
func (s *session) newBatch() (batch []*history.Publish) {
	switch {
	case s.protocol == unary:
		batch = append(batch, s.newPublish(s.dice.oneIn(8)))
	case s.floodIsDue():
		for range floodMessages {
			batch = append(batch, &history.Publish{Channel: floodChannel, Size: floodMessageBytes})
		}
	default:
		// Most batches avoid the disk, and so race with the subscribers at full speed.
		kept := s.dice.oneIn(5)
		for range 1 + s.dice.IntN(12) {
			batch = append(batch, s.newPublish(kept && s.dice.oneIn(2)))
		}
	}
	r := s.round
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range batch {
		p.ID, p.Session, p.Start, p.End = len(r.history.Publishes), s.record.ID, r.now(), history.Never
		r.history.Publishes = append(r.history.Publishes, p)
	}
	return batch
}

func (s *session) floodIsDue() bool {
	select {
	case <-s.round.floods:
		return true
	default:
		return s.dice.oneIn(600)
	}
}

func (s *session) newPublish(kept bool) *history.Publish {
	p := &history.Publish{Channel: pick(s.dice, liveChannels), Size: 8 + s.dice.IntN(200)}
	if kept {
		p.Channel = pick(s.dice, keptChannels)
	}
	switch s.dice.IntN(200) {
	case 0:
		p.Bad, p.Channel = true, overlongName
	case 1:
		p.Bad, p.Channel, p.Size = true, pick(s.dice, keptChannels), maxPayloadBytes+1
	case 2, 3:
		p.Size = s.dice.IntN(maxPayloadBytes-8) + 8
	}
	return p
}

// answer records a publish's outcome.
func (s *session) answer(p *history.Publish, refusal history.Reason, receivers, stored int) {
	p.End, p.Refusal, p.Receivers, p.Stored = s.round.now(), refusal, receivers, stored
}

// payload repeats a publish's ID and size, so that any damage shows.
func payload(id, size int) []byte {
	stamp := binary.BigEndian.AppendUint64(nil, uint64(id)<<32|uint64(size))
	return bytes.Repeat(stamp, size/len(stamp)+1)[:size]
}

// identify returns the ID in a payload, or [history.Corrupt].
func identify(got []byte) int {
	if len(got) >= 8 {
		if id := int(binary.BigEndian.Uint32(got)); bytes.Equal(got, payload(id, len(got))) {
			return id
		}
	}
	return history.Corrupt
}
