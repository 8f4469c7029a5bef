package server_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

type command = pubsubv1.SubscribeRequest

func subscribe(channels ...string) *command { return join("", channels...) }

func join(group string, channels ...string) *command {
	return &command{Command: &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: channels, Group: group}}}
}

func unsubscribe(channels ...string) *command {
	return &command{Command: &pubsubv1.SubscribeRequest_Unsubscribe{Unsubscribe: &pubsubv1.ChannelList{Channels: channels}}}
}

func psubscribe(patterns ...string) *command { return pjoin("", patterns...) }

func pjoin(group string, patterns ...string) *command {
	return &command{Command: &pubsubv1.SubscribeRequest_Psubscribe{Psubscribe: &pubsubv1.PatternList{Patterns: patterns, Group: group}}}
}

func punsubscribe(patterns ...string) *command {
	return &command{Command: &pubsubv1.SubscribeRequest_Punsubscribe{Punsubscribe: &pubsubv1.PatternList{Patterns: patterns}}}
}

func ping(token string) *command {
	return &command{Command: &pubsubv1.SubscribeRequest_Ping{Ping: &pubsubv1.Ping{Token: token}}}
}

// A subscriber is one Subscribe stream, which is read only when a test asks.
type subscriber struct {
	t       *testing.T
	stream  pubsubv1.PubSub_SubscribeClient
	cancel  context.CancelFunc
	pending []*pubsubv1.Event
}

func (p *peer) open(options ...grpc.CallOption) *subscriber {
	ctx, cancel := context.WithCancel(p.ctx)
	return &subscriber{t: p.t, stream: must(p.Subscribe(ctx, options...)), cancel: cancel}
}

// listen opens a stream that holds one channel.
func (p *peer) listen(channel string) *subscriber {
	p.t.Helper()
	return p.open().send(subscribe(channel)).expect("subscribe " + channel + " 1")
}

// send leaves a failure for the next read to report, with its status.
func (s *subscriber) send(request any) *subscriber {
	_ = s.stream.SendMsg(request)
	return s
}

func (s *subscriber) receive() (*pubsubv1.Event, error) {
	for len(s.pending) == 0 {
		response, err := s.stream.Recv()
		if err != nil {
			return nil, err
		}
		s.pending = response.GetEvents()
	}
	event := s.pending[0]
	s.pending = s.pending[1:]
	return event, nil
}

func (s *subscriber) next() *pubsubv1.Event {
	event, err := s.receive()
	if err != nil {
		s.t.Helper()
		s.t.Fatalf("the stream ended: %v", err)
	}
	return event
}

// expect reads one event for each description.
func (s *subscriber) expect(descriptions ...string) *subscriber {
	s.t.Helper()
	for _, want := range descriptions {
		if got := describe(s.next()); got != want {
			s.t.Fatalf("got %.200q, want %.200q", got, want)
		}
	}
	return s
}

// drain returns every event that was queued before now.
func (s *subscriber) drain() (events []*pubsubv1.Event) {
	s.t.Helper()
	s.send(ping("drained"))
	for event := s.next(); event.GetPong().GetToken() != "drained"; event = s.next() {
		events = append(events, event)
	}
	return events
}

func (s *subscriber) expectNothing() {
	s.t.Helper()
	if events := s.drain(); len(events) > 0 {
		s.t.Fatalf("got %.200q, want nothing", describe(events[0]))
	}
}

func (s *subscriber) expectRejection(reason pubsubv1.Reason, words ...string) *pubsubv1.Rejection {
	s.t.Helper()
	event := s.next()
	if event.GetRejected().GetReason() != reason {
		s.t.Fatalf("got %.200q, want a rejection with %v", describe(event), reason)
	}
	mentions(s.t, event.GetRejected().GetDetail(), words...)
	return event.GetRejected()
}

// end expects the stream to end before any further event.
func (s *subscriber) end() ending {
	s.t.Helper()
	event, err := s.receive()
	if err == nil {
		s.t.Fatalf("got %.200q, want the end of the stream", describe(event))
	}
	return ending{s.t, err, s.stream.Trailer()}
}

// follow reads a flood at so many messages a second, or at full speed if that is
// zero, until it has count or the stream ends. Each message must be whole and the
// next in order. Any goroutine may call it.
func (s *subscriber) follow(count, size, perSecond int) (got int, end ending) {
	for ; got < count; got++ {
		event, err := s.receive()
		if err != nil {
			return got, ending{s.t, err, s.stream.Trailer()}
		}
		if payload := event.GetMessage().GetPayload(); len(payload) != size || int(binary.BigEndian.Uint32(payload)) != got {
			s.t.Errorf("got %.40q, want message %d, of %d bytes", describe(event), got, size)
			break
		}
		if step := max(1, perSecond/1000); perSecond > 0 && got%step == 0 {
			time.Sleep(time.Duration(step) * time.Second / time.Duration(perSecond))
		}
	}
	return got, ending{t: s.t}
}

func (s *subscriber) followAll(count, size, perSecond int) {
	if got, end := s.follow(count, size, perSecond); got != count {
		s.t.Errorf("got %d of %d messages, then %v", got, count, end.err)
	}
}

// describe writes an event as Redis's documentation would.
func describe(event *pubsubv1.Event) string {
	switch kind := event.GetKind().(type) {
	case *pubsubv1.Event_Message:
		return fmt.Sprintf("message %s %s", kind.Message.GetChannel(), kind.Message.GetPayload())
	case *pubsubv1.Event_Pmessage:
		return fmt.Sprintf("pmessage %s %s %s", kind.Pmessage.GetPattern(), kind.Pmessage.GetChannel(), kind.Pmessage.GetPayload())
	case *pubsubv1.Event_Subscribe:
		return fmt.Sprintf("subscribe %s %d", kind.Subscribe.GetChannel(), *kind.Subscribe.Count)
	case *pubsubv1.Event_Unsubscribe:
		return fmt.Sprintf("unsubscribe %s %d", kind.Unsubscribe.GetChannel(), *kind.Unsubscribe.Count)
	case *pubsubv1.Event_Psubscribe:
		return fmt.Sprintf("psubscribe %s %d", kind.Psubscribe.GetPattern(), *kind.Psubscribe.Count)
	case *pubsubv1.Event_Punsubscribe:
		return fmt.Sprintf("punsubscribe %s %d", kind.Punsubscribe.GetPattern(), *kind.Punsubscribe.Count)
	case *pubsubv1.Event_Pong:
		return "pong " + kind.Pong.GetToken()
	}
	return event.String()
}
