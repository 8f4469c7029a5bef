package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

// A subscriber is the [session] behind a [Subscription]. It sends commands,
// matches the answers to them, and puts messages in the backlog. Its lock comes
// before the backlog's.
type subscriber struct {
	backlog  *backlog
	sendable signal
	accepted chan struct{} // closed once the first stream is whole

	mu      sync.Mutex
	topics  map[route]Topic // as confirmed
	pending []*command      // unanswered, oldest first
	sent    int             // how many of those are on the current stream
	offline bool            // between two streams
	whole   bool            // the current stream has all the topics
}

func newSubscriber() *subscriber {
	return &subscriber{
		backlog:  newBacklog(),
		sendable: newSignal(),
		accepted: make(chan struct{}),
		topics:   make(map[route]Topic),
	}
}

// submit queues the commands for a change.
func (s *subscriber) submit(v verb, topics []Topic) *change {
	c := &change{done: make(chan struct{})}
	commands := commandsFor(v, topics, c)
	if c.commands = len(commands); c.commands == 0 {
		close(c.done)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, commands...)
	s.settleOffline()
	s.sendable.raise()
	s.backlog.taken.raise() // the receiver must now read on
	return c
}

// withdraw drops what has not been sent of a change that nobody waits for.
func (s *subscriber) withdraw(c *change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := slices.DeleteFunc(s.pending[s.sent:], func(unsent *command) bool { return unsent.change == c })
	s.pending = s.pending[:s.sent+len(kept)]
	s.settleOffline()
}

// settleOffline completes the unsubscribes that are next in turn while there is
// no stream: the server has already forgotten their topics.
func (s *subscriber) settleOffline() {
	for s.offline && len(s.pending) > 0 && s.pending[0].verb == unsubscribe {
		s.confirm()
	}
}

func (s *subscriber) interrupted(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog.interrupt(cause)
	s.offline = true
	s.settleOffline()
}

func (s *subscriber) converse(ctx context.Context, cancel context.CancelFunc, stream grpc.ClientStream) (bool, error) {
	s.mu.Lock()
	restores := commandsFor(restore, slices.Collect(maps.Values(s.topics)), nil)
	s.pending = slices.Concat(restores, []*command{{verb: ping}}, s.pending)
	s.offline, s.whole = false, false
	s.mu.Unlock()

	var sender sync.WaitGroup
	sender.Go(func() { s.sendAll(ctx, stream) })
	err := s.receiveAll(ctx, stream)
	cancel()
	sender.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = slices.DeleteFunc(s.pending, func(c *command) bool { return c.change == nil })
	s.sent = 0
	return s.whole, err
}

// sendAll leaves the report of a failed stream to receiveAll.
func (s *subscriber) sendAll(ctx context.Context, stream grpc.ClientStream) {
	for {
		var err error
		if request := s.nextRequest(); request != nil {
			err = stream.SendMsg(request)
		} else {
			err = await(ctx, s.sendable)
		}
		if err != nil {
			return
		}
	}
}

func (s *subscriber) nextRequest() *pubsubv1.SubscribeRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent == len(s.pending) {
		return nil
	}
	s.sent++
	return s.pending[s.sent-1].request()
}

func (s *subscriber) receiveAll(ctx context.Context, stream grpc.ClientStream) error {
	var inbox wire.Inbox
	for {
		// An answer is sought past any backlog, since the caller that waits for it
		// may be the very loop that would otherwise make room.
		for s.backlog.full() && !s.expectsAnswer() {
			if err := await(ctx, s.backlog.taken); err != nil {
				return err
			}
		}
		if err := stream.RecvMsg(&inbox); err != nil {
			return err
		}
		for _, part := range inbox.Parts {
			if part.Event == nil {
				s.backlog.add(part.Deliveries)
			} else if err := s.answer(part.Event); err != nil {
				return err
			}
		}
	}
}

func (s *subscriber) expectsAnswer() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending) > 0
}

// answer applies a confirmation, a pong or a rejection to the oldest command.
func (s *subscriber) answer(event *pubsubv1.Event) error {
	if event.GetKind() == nil {
		return nil // from a newer server
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent == 0 {
		return errorf(ReasonUnspecified, "the server answered a command that was not sent")
	}
	rejection := event.GetRejected()
	if rejection == nil {
		s.confirm()
		return nil
	}

	c := s.pending[0]
	if c.change == nil {
		// To carry on without the topic would lose its messages in silence.
		return finalError{fmt.Errorf("subscribing again: %w", refusal(rejection))}
	}
	refused := 1
	if rejection.GetName() == "" {
		refused = len(c.topics)
	}
	for _, topic := range c.topics[:refused] {
		err := refusal(rejection)
		err.Detail = fmt.Sprintf("%v: %s", topic, err.Detail)
		c.change.refusals.add(err)
	}
	s.advance(refused)
	return nil
}

// confirm puts the oldest command's next step into effect.
func (s *subscriber) confirm() {
	switch c := s.pending[0]; c.verb {
	case ping:
		s.whole = true
		s.backlog.resume()
		select {
		case <-s.accepted:
		default:
			close(s.accepted)
		}
		s.advance(0)
		return
	case subscribe, restore:
		s.topics[c.topics[0].route] = c.topics[0]
	case unsubscribe:
		delete(s.topics, c.topics[0].route)
		s.backlog.forget(c.topics[0].route)
	}
	s.advance(1)
}

// advance counts topics of the oldest command as answered.
func (s *subscriber) advance(answered int) {
	c := s.pending[0]
	if c.topics = c.topics[answered:]; len(c.topics) > 0 {
		return
	}
	s.pending[0] = nil
	s.pending, s.sent = s.pending[1:], max(s.sent-1, 0)
	if c.change != nil {
		if c.change.commands--; c.change.commands == 0 {
			close(c.change.done)
		}
	}
}
