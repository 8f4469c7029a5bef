package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
)

// A Handler processes one message. An error ends [Client.Serve]; in
// [Client.Consume] it has the message delivered again.
type Handler func(ctx context.Context, m Message) error

// A Mux holds a handler for each of a set of topics, for [Client.Serve]. The zero
// value is empty. It is safe for concurrent use, by its own handlers too, and
// changes apply to a Serve that is running.
type Mux struct {
	mu       sync.RWMutex
	handlers map[route]binding
	onGap    func(context.Context, error) error
	changed  map[Topic]struct{} // not yet sent to the server; nil unless serving
	wake     signal             // nil unless serving
	next     *round             // the round that will send them, if Sync waits for it
}

type binding struct {
	topic   Topic
	handler Handler
}

// A round brings the subscription into line with the mux.
type round struct {
	done chan struct{}
	err  error
}

func (r *round) finish(err error) {
	r.err = err
	close(r.done)
}

// Handle has handler called for the topic's messages, in place of any earlier one.
// It does not wait for the server; [Mux.Sync] does.
func (m *Mux) Handle(topic Topic, handler Handler) {
	if handler == nil {
		panic("client: nil handler for " + topic.String())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.handlers == nil {
		m.handlers = make(map[route]binding)
	}
	if earlier, ok := m.handlers[topic.route]; ok {
		m.touch(earlier.topic) // to leave its group, if that is another
	}
	m.handlers[topic.route] = binding{topic, handler}
	m.touch(topic)
}

// Remove drops topics. Their handlers get no message after the one, if any, that
// is being handed over.
func (m *Mux) Remove(topics ...Topic) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, topic := range topics {
		if bound, ok := m.handlers[topic.route]; ok {
			delete(m.handlers, topic.route)
			m.touch(bound.topic)
		}
	}
}

func (m *Mux) touch(topic Topic) {
	if m.changed != nil {
		m.changed[topic] = struct{}{}
		m.wake.raise()
	}
}

// HandleGap has handler called with each [ErrGap], in its place among the messages.
// An error ends [Client.Serve]. So does a gap that has no handler, since it would
// otherwise pass unnoticed.
func (m *Mux) HandleGap(handler func(ctx context.Context, gap error) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onGap = handler
}

// Sync waits until [Client.Serve] is running and the server has confirmed every
// change so far. If Serve has ended, it returns the same error.
func (m *Mux) Sync(ctx context.Context) error {
	m.mu.Lock()
	if m.next == nil {
		m.next = &round{done: make(chan struct{})}
	}
	r := m.next
	m.wake.raise()
	m.mu.Unlock()
	if err := await(ctx, r.done); err != nil {
		return err
	}
	return r.err
}

// Serve subscribes to the topics of mux and calls their handlers, one at a time and
// in order, on the calling goroutine. It reconnects as a [Subscription] does. It
// returns when ctx ends, a handler fails, a topic is refused or the subscription
// cannot go on, and always with an error. A mux serves one such call at a time.
func (c *Client) Serve(ctx context.Context, mux *Mux) (err error) {
	wake, err := mux.attach()
	if err != nil {
		return err
	}
	defer func() { mux.detach(err) }()
	sub, err := c.Subscribe(ctx)
	if err != nil {
		return err
	}
	defer sub.Close()

	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	follower.Go(func() { stop(mux.follow(ctx, sub, wake)) })

	for m, err := range sub.Messages(ctx) {
		if err := mux.dispatch(ctx, m, err); err != nil {
			if errors.Is(err, ctx.Err()) {
				return context.Cause(ctx)
			}
			return err
		}
	}
	return ErrClosed
}

// dispatch hands over one thing that the subscription yielded.
func (m *Mux) dispatch(ctx context.Context, message Message, err error) error {
	m.mu.RLock()
	handler, onGap := m.handlers[message.Topic().route].handler, m.onGap
	m.mu.RUnlock()
	switch {
	case err == nil && handler != nil:
		return handler(ctx, message)
	case onGap != nil && errors.Is(err, ErrGap):
		return onGap(ctx, err)
	}
	return err
}

func (m *Mux) attach() (signal, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.changed != nil {
		return nil, errors.New("the mux is already being served")
	}
	if m.next != nil && m.next.err != nil { // left by the Serve before
		m.next = nil
	}
	m.changed, m.wake = make(map[Topic]struct{}), newSignal()
	for _, bound := range m.handlers {
		m.touch(bound.topic)
	}
	m.wake.raise()
	return m.wake, nil
}

func (m *Mux) detach(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed, m.wake = nil, nil
	if m.next == nil {
		m.next = &round{done: make(chan struct{})}
	}
	m.next.finish(cmp.Or(err, ErrClosed)) // err is nil if a handler panicked
}

// follow applies the changes of the mux to sub, until that fails or ctx ends.
func (m *Mux) follow(ctx context.Context, sub *Subscription, wake signal) error {
	for await(ctx, wake) == nil {
		added, removed, r := m.startRound()
		err := sub.Unsubscribe(ctx, removed...)
		if err == nil {
			err = sub.Subscribe(ctx, added...)
		}
		if r != nil {
			r.finish(err)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (m *Mux) startRound() (added, removed []Topic, r *round) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic := range m.changed {
		if bound, ok := m.handlers[topic.route]; ok && bound.topic == topic {
			added = append(added, topic)
		} else {
			removed = append(removed, topic)
		}
	}
	r, m.next, m.changed = m.next, nil, make(map[Topic]struct{})
	return added, removed, r
}
