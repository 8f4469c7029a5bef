package main

import (
	"cmp"
	"context"
	"sync"
)

// A message is one publish of a batch.
type message struct {
	channel string
	payload []byte
}

// A pipeline is a publisher for a library that takes a batch in one blocking
// call. It gathers the next batch while the last is on its way.
type pipeline struct {
	trial      *trial
	transmit   func(batch []message) error
	batchBytes int
	trailer    []byte // appended to every payload

	filling, flying batch
	flight          sync.WaitGroup
}

type batch struct {
	messages []message
	payloads []byte
}

func newPipeline(t *trial, batchBytes int, trailer []byte, transmit func([]message) error) *pipeline {
	return &pipeline{trial: t, transmit: transmit, batchBytes: batchBytes, trailer: trailer}
}

func (p *pipeline) send(channel string, payload []byte) error {
	b := &p.filling
	start := len(b.payloads)
	b.payloads = append(append(b.payloads, payload...), p.trailer...)
	b.messages = append(b.messages, message{channel, b.payloads[start:]})
	if len(b.payloads) >= p.batchBytes {
		return p.push()
	}
	return nil
}

// flush waits until every batch has been transmitted.
func (p *pipeline) flush() error {
	err := p.push()
	p.flight.Wait()
	return cmp.Or(err, context.Cause(p.trial.ctx))
}

func (p *pipeline) push() error {
	messages := p.filling.messages
	if len(messages) == 0 {
		return nil
	}
	p.flight.Wait()
	p.flying, p.filling = p.filling, batch{p.flying.messages[:0], p.flying.payloads[:0]}
	if len(messages) == 1 && len(p.flying.payloads) < 4<<10 {
		return p.transmit(messages) // a goroutine would only add to a lone small message's latency
	}
	p.flight.Add(1)
	p.trial.goroutines.Go(func() {
		defer p.flight.Done() // after the failure, so that flush sees it
		if err := p.transmit(messages); err != nil {
			p.trial.fail(err)
		}
	})
	return nil
}
