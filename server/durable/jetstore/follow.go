package jetstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// follow applies the stream's records, in order, until the store stops.
func (s *Store) follow() {
	for {
		err := s.followOnce(s.running)
		s.mu.Lock()
		if s.interruption = err; errors.Is(err, errDamaged) {
			// Going on without the record could lose or repeat messages.
			s.options.Logger.Error("cannot read on in JetStream", "stream", s.journal.name, "after", s.applied, "error", err)
			s.stop(unavailable(s.running, err))
			s.dismissAll(context.Cause(s.running))
		}
		s.mu.Unlock()
		select {
		case <-time.After(retryDelay):
		case <-s.running.Done():
			return
		}
	}
}

// behind returns the error of a node that does not see what has been written.
func (s *Store) behind() error {
	if s.interruption != nil {
		return fmt.Errorf("this node cannot follow the stream: %w", s.interruption)
	}
	return errors.New("this node has fallen behind the stream")
}

// followOnce reads on from the last record until it misses one or hears nothing.
// Leases keep a healthy stream from ever being quiet for long, so this notices a
// lost server much sooner than the client's ordered consumer would.
func (s *Store) followOnce(ctx context.Context) error {
	if err := s.forgetDeleted(ctx); err != nil {
		return err
	}
	creating, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	consumer, err := s.journal.stream.CreateConsumer(creating, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: s.applied + 1,
		FilterSubject: s.journal.prefix + ">", HeadersOnly: true, AckPolicy: jetstream.AckNonePolicy,
		Replicas: 1, MemoryStorage: true, InactiveThreshold: patience,
	})
	if err != nil {
		return err
	}
	msgs, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer msgs.Stop()
	defer context.AfterFunc(ctx, msgs.Stop)()
	for expected := uint64(1); ; expected++ {
		msg, err := msgs.Next(jetstream.NextMaxWait(2 * renewInterval))
		if err != nil {
			return err
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		if metadata.Sequence.Consumer != expected {
			return errors.New("a record went missing")
		}
		if err := s.receive(ctx, msg, metadata); err != nil {
			return err
		}
	}
}

// forgetDeleted drops the durables whose deletion this node has been away too long to see.
func (s *Store) forgetDeleted(ctx context.Context) error {
	if s.applied == 0 || time.Since(s.heard) < retention/2 {
		return nil
	}
	present, err := s.journal.keys(ctx, settingsKind)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.catalog {
		if !present[key] {
			s.forget(key)
		}
	}
	return nil
}

func (s *Store) receive(ctx context.Context, msg jetstream.Msg, metadata *jetstream.MsgMetadata) error {
	sequence, header := metadata.Sequence.Stream, msg.Headers().Get(recordHeader)
	if header == "" || sequence <= s.applied {
		return nil
	}
	l, err := decodeLabel(header)
	if err != nil {
		return err
	}
	kind, key, _ := strings.Cut(strings.TrimPrefix(msg.Subject(), s.journal.prefix), ".")
	if l.parts > 0 && (kind == settingsKind || kind == headKind) {
		// If it has been replaced meanwhile, following afresh passes over it.
		if l.value, err = s.journal.read(ctx, sequence, l.parts); err != nil {
			return err
		}
	}
	var h *head
	if kind == headKind {
		if h, err = decodeHead(l.value); err != nil {
			return err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch kind {
	case chunkKind:
		s.space.since += l.content.bytes + chunkOverhead
		s.queue(key).addChunk(chunk{sequence: sequence, parts: l.parts, stored: metadata.Timestamp.UnixNano(), content: l.content})
	case headKind:
		s.queue(key).setHead(h, sequence, l.node)
	case settingsKind:
		if err := s.setDefinition(key, sequence, l.value); err != nil {
			return errors.Join(errDamaged, err)
		}
	}
	s.applied, s.heard = sequence, time.Now().Round(0) // the wall clock counts a machine's sleep
	s.interruption, s.unseenLeases = nil, 0
	for waiter, wanted := range s.waiters {
		if wanted <= sequence {
			close(waiter)
			delete(s.waiters, waiter)
		}
	}
	return nil
}

// await returns once this node has applied the record with that sequence.
func (s *Store) await(ctx context.Context, sequence uint64) error {
	s.mu.Lock()
	if s.applied >= sequence {
		s.mu.Unlock()
		return nil
	}
	waiter := make(chan struct{})
	s.waiters[waiter] = sequence
	s.mu.Unlock()

	// A node that is starting may have a long way to go, so only a standstill counts.
	for seen := uint64(0); ; {
		select {
		case <-waiter:
			return nil
		case <-time.After(patience):
		case <-ctx.Done():
		case <-s.running.Done():
		}
		s.mu.Lock()
		if s.loaded || s.applied == seen || ctx.Err() != nil || s.running.Err() != nil {
			delete(s.waiters, waiter)
			err := cmp.Or(context.Cause(s.running), s.behind())
			s.mu.Unlock()
			return err
		}
		seen = s.applied
		s.mu.Unlock()
	}
}
