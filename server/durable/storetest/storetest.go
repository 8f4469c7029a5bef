// Package storetest holds every [durable.Store] to the same contract.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

// patience is how long a test waits for something that must happen.
const patience = 2 * time.Minute

// An Opener opens a store. Each call opens the same storage, after the store
// from the call before has been closed.
type Opener func(durable.Options) (durable.Store, error)

// Run runs the suite. It calls newStorage, in parallel, for each test's empty
// storage. A store that is known to differ may skip tests there, by t.Name.
func Run(t *testing.T, newStorage func(t *testing.T) Opener) {
	for _, tests := range [][]test{catalogTests, appendTests, deliveryTests, failureTests, modelTests()} {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				t.Parallel()
				test.run(NewHarness(t, newStorage(t), test.options))
			})
		}
	}
}

type test struct {
	name    string
	options durable.Options
	run     func(*Harness)
}

// A Harness drives one store, and fails the test on anything unexpected. Tests
// that are particular to a store can use it too.
type Harness struct {
	testing.TB
	Store durable.Store
	// Ctx ends when the test has waited too long.
	Ctx context.Context

	open    Opener
	options durable.Options
}

// NewHarness opens a store, which is closed when the test ends.
func NewHarness(tb testing.TB, open Opener, options durable.Options) *Harness {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	h := &Harness{TB: tb, Ctx: ctx, open: open, options: options}
	h.start()
	tb.Cleanup(func() { h.Must(h.Store.Close()) })
	return h
}

func (h *Harness) start() {
	h.Helper()
	store, err := h.open(h.options)
	h.Must(err)
	h.Store = store
}

// Reopen closes the store and opens it again.
func (h *Harness) Reopen() {
	h.Helper()
	h.Must(h.Store.Close())
	h.start()
}

// Must fails the test on an error.
func (h *Harness) Must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// Refused checks that err is of the given kind and mentions each of the words.
func (h *Harness) Refused(err, kind error, words ...string) {
	h.Helper()
	if !errors.Is(err, kind) {
		h.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			h.Fatalf("the error %q does not mention %q", err, word)
		}
	}
}

// Put creates a durable. Unless told otherwise, its channel is its name.
func (h *Harness) Put(settings durable.Settings) {
	h.Helper()
	if !settings.Subscribes() {
		settings.Channels = []string{settings.Name}
	}
	_, err := h.Store.Put(h.Ctx, settings)
	h.Must(err)
}

// Status describes a durable.
func (h *Harness) Status(name string) durable.Status {
	h.Helper()
	status, err := h.Store.Get(h.Ctx, name)
	h.Must(err)
	return status
}

// WantBacklog checks the number of messages in a queue.
func (h *Harness) WantBacklog(name string, want int) {
	h.Helper()
	if got := h.Status(name).Backlog; got != int64(want) {
		h.Fatalf("%s has a backlog of %d, want %d", name, got, want)
	}
}

// Messages makes one message for each payload.
func Messages(channel string, payloads ...string) []hub.Message {
	msgs := make([]hub.Message, len(payloads))
	for i, payload := range payloads {
		msgs[i] = hub.Message{Channel: channel, Payload: []byte(payload)}
	}
	return msgs
}

// Append appends messages, at least one of which matches, and waits for them.
func (h *Harness) Append(msgs []hub.Message) durable.Commit {
	h.Helper()
	commit := h.Store.Append(msgs, nil)
	if commit == nil {
		h.Fatal("no durable matched")
	}
	h.Must(commit.Wait(h.Ctx))
	return commit
}

// Publish stores one message for each payload.
func (h *Harness) Publish(channel string, payloads ...string) {
	h.Helper()
	commit := h.Append(Messages(channel, payloads...))
	for i := range payloads {
		_, err := commit.Outcome(i)
		h.Must(err)
	}
}

// A Reader is a consumer that remembers what it was given.
type Reader struct {
	durable.Consumer
	// Dropped sums what the store has reported.
	Dropped int64

	h         *Harness
	unread    []durable.Delivery
	sequences map[string]uint64 // by payload
}

// Attach attaches to a durable that exists.
func (h *Harness) Attach(name, consumer string, window int) *Reader {
	h.Helper()
	c, _, err := h.Store.Attach(h.Ctx, durable.Attachment{
		Settings: durable.Settings{Name: name}, Consumer: consumer, MaxInFlight: window,
	})
	h.Must(err)
	return &Reader{Consumer: c, h: h, sequences: map[string]uint64{}}
}

// Read returns the next delivery, which stays valid.
func (r *Reader) Read() durable.Delivery {
	r.h.Helper()
	for len(r.unread) == 0 {
		next, err := r.Next(r.h.Ctx)
		r.h.Must(err)
		r.Dropped += next.Dropped
		for _, d := range next.Items {
			d.Message, _, err = hub.CutMessage(hub.AppendMessage(nil, &d.Message))
			r.h.Must(err)
			r.unread = append(r.unread, d)
		}
	}
	d := r.unread[0]
	r.unread = r.unread[1:]
	r.sequences[string(d.Message.Payload)] = d.Sequence
	return d
}

// Want checks the next deliveries. Each is written as its payload, followed by
// "#" and the attempt unless it is the first.
func (r *Reader) Want(want ...string) {
	r.h.Helper()
	var got []string
	for range want {
		d := r.Read()
		got = append(got, label(string(d.Message.Payload), d.Attempt))
	}
	if !slices.Equal(got, want) {
		r.h.Fatalf("got %.40q, want %.40q", got, want)
	}
}

func label(payload string, attempt int) string {
	if attempt == 1 {
		return payload
	}
	return fmt.Sprintf("%s#%d", payload, attempt)
}

// WantNothing checks that the consumer is given nothing just now.
func (r *Reader) WantNothing() {
	r.h.Helper()
	ctx, cancel := context.WithTimeout(r.h.Ctx, 10*time.Millisecond)
	defer cancel()
	next, err := r.Next(ctx)
	if len(r.unread) > 0 || !errors.Is(err, context.DeadlineExceeded) {
		r.h.Fatalf("got %d more deliveries and the error %v, want none", len(r.unread)+len(next.Items), err)
	}
}

// WantEnd checks that the consumer ends, without Next being called, and why.
func (r *Reader) WantEnd(kind error, words ...string) {
	r.h.Helper()
	select {
	case <-r.Done():
	case <-r.h.Ctx.Done():
		r.h.Fatal("the consumer did not end")
	}
	r.h.Refused(r.Err(), kind, words...)
	_, err := r.Next(r.h.Ctx)
	r.h.Refused(err, kind)
}

// Sequences returns those of the messages that were read with these payloads.
func (r *Reader) Sequences(payloads ...string) []uint64 {
	sequences := make([]uint64, len(payloads))
	for i, payload := range payloads {
		sequences[i] = r.sequences[payload]
	}
	return sequences
}

// Handle checks the next deliveries, as Want does, and acknowledges them.
func (r *Reader) Handle(want ...string) {
	r.h.Helper()
	r.Want(want...)
	for _, labelled := range want {
		payload, _, _ := strings.Cut(labelled, "#")
		r.Ack(r.Sequences(payload))
	}
}
