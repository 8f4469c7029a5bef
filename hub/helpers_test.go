package hub_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pubsub/pubsub/hub"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	kib = 1 << 10
	mib = 1 << 20
)

var errDone = errors.New("the test is done with it")

func channel(name string) hub.Topic { return hub.Topic{Kind: hub.Channel, Name: name} }
func pattern(name string) hub.Topic { return hub.Topic{Kind: hub.Pattern, Name: name} }

func inGroup(group string, topic hub.Topic) hub.Topic {
	topic.Group = group
	return topic
}

func subscribe(t testing.TB, s *hub.Subscriber, topics ...hub.Topic) {
	t.Helper()
	for _, topic := range topics {
		if err := s.Subscribe(topic); err != nil {
			t.Fatalf("Subscribe(%v): %v", topic, err)
		}
	}
}

// publish sends one batch and returns the sum of its receivers.
func publish(t testing.TB, p *hub.Publisher, messages ...hub.Message) (total int) {
	t.Helper()
	receivers := make([]int32, len(messages))
	if err := p.PublishBatch(t.Context(), messages, receivers); err != nil {
		t.Errorf("PublishBatch: %v", err)
	}
	for _, n := range receivers {
		total += int(n)
	}
	return total
}

func text(channel, payload string) hub.Message {
	return hub.Message{Channel: channel, Payload: []byte(payload)}
}

// numbered returns count messages, each filled with its size and its number.
func numbered(channel string, first, count, size int) []hub.Message {
	messages := make([]hub.Message, count)
	for i := range messages {
		word := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(size)), uint32(first+i))
		messages[i] = hub.Message{Channel: channel, Payload: bytes.Repeat(word, size/len(word))}
	}
	return messages
}

// numbers reads the payloads of numbered messages, and checks that each is whole.
func numbers(t testing.TB, payloads []byte) (found []int) {
	t.Helper()
	for len(payloads) > 0 {
		size := int(binary.BigEndian.Uint32(payloads))
		if size < 8 || size > len(payloads) || !bytes.Equal(payloads[8:size], payloads[:size-8]) {
			t.Errorf("corrupt payload after %d whole ones", len(found))
			break
		}
		found = append(found, int(binary.BigEndian.Uint32(payloads[4:])))
		payloads = payloads[size:]
	}
	return found
}

func wantSequence(t testing.TB, got []int, count int) {
	t.Helper()
	for i, number := range got {
		if number != i {
			t.Errorf("message %d arrived in place %d", number, i)
			return
		}
	}
	if len(got) != count {
		t.Errorf("%d messages arrived, want %d", len(got), count)
	}
}

// payloadEncoder writes payloads and nothing else, so that sizes are exact.
type payloadEncoder struct{}

func (payloadEncoder) AppendConfirmation(dst []byte, _ hub.Confirmation) []byte { return dst }

func (payloadEncoder) AppendMessages(dst []byte, _ string, messages []hub.Message) []byte {
	for i := range messages {
		dst = append(dst, messages[i].Payload...)
	}
	return dst
}

// A reader collects the numbered messages of a subscriber.
type reader struct {
	*hub.Subscriber
	t   testing.TB
	got []int
	err error
}

func newReader(t testing.TB, h *hub.Hub, topics ...hub.Topic) *reader {
	t.Helper()
	r := &reader{Subscriber: h.NewSubscriber(payloadEncoder{}), t: t}
	t.Cleanup(func() { r.Close(errDone) })
	subscribe(t, r.Subscriber, topics...)
	r.drain()
	return r
}

// take calls Take once, and reports whether anything was waiting.
func (r *reader) take(limit int) bool {
	var chunks []*hub.Chunk
	chunks, r.err = r.Take(nil, limit)
	for _, c := range chunks {
		r.got = append(r.got, numbers(r.t, c.Bytes())...)
		c.Release()
	}
	return len(chunks) > 0
}

func (r *reader) drain() {
	for r.take(math.MaxInt) {
	}
}

// readAtPace takes limit bytes in each interval of a synctest bubble's time. The
// function that it returns lets the reader finish, and waits for it.
func (r *reader) readAtPace(limit int, interval time.Duration) (finish func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for r.err == nil {
			if r.take(limit) {
				time.Sleep(interval)
			} else if r.err == nil {
				<-r.Ready()
			}
		}
	}()
	return func() {
		r.Finish(errDone)
		<-done
	}
}

func newListener(t testing.TB, h *hub.Hub, topics ...hub.Topic) *hub.Listener {
	t.Helper()
	l := h.NewListener()
	t.Cleanup(func() { l.Close(errDone) })
	subscribe(t, l.Subscriber, topics...)
	waiting(t, l)
	return l
}

// waiting describes the events that wait for a listener that has not ended.
func waiting(t testing.TB, l *hub.Listener) (events []string) {
	t.Helper()
	const fence = "no more events"
	l.Unsubscribe(hub.Channel, fence)
	for event, err := range l.Events(t.Context()) {
		if err != nil {
			t.Fatalf("the listener ended: %v", err)
		}
		if c := event.Confirmation; c != nil && c.Name == fence {
			break
		}
		events = append(events, describe(event))
	}
	return events
}

func describe(event hub.Event) string {
	m := event.Message
	switch c := event.Confirmation; {
	case c != nil && c.Subscribed:
		return fmt.Sprintf("subscribe %v %s %d", c.Kind, c.Name, c.Count)
	case c != nil:
		return fmt.Sprintf("unsubscribe %v %s %d", c.Kind, c.Name, c.Count)
	case len(m.Headers) > 0:
		return fmt.Sprintf("%s>%s %s %v", event.Pattern, m.Channel, m.Payload, m.Headers)
	}
	return fmt.Sprintf("%s>%s %s", event.Pattern, m.Channel, m.Payload)
}

func want[T comparable](t testing.TB, what string, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("%s = %v, want %v", what, got, expected)
	}
}

func wantError(t testing.TB, what string, got, expected error) {
	t.Helper()
	if !errors.Is(got, expected) {
		t.Errorf("%s: got error %v, want %v", what, got, expected)
	}
}
