package wire_test

import (
	"bytes"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
)

// wantResponse also fails on any unknown field, or any byte more than is needed.
func wantResponse(t *testing.T, encoded []byte, events ...*pubsubv1.Event) {
	t.Helper()
	got, want := &pubsubv1.SubscribeResponse{}, &pubsubv1.SubscribeResponse{Events: events}
	if err := proto.Unmarshal(encoded, got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %.300s and error %v, want %.300s", got, err, want)
	}
	if len(encoded) != proto.Size(want) {
		t.Errorf("got %d bytes, and the generated code writes %d", len(encoded), proto.Size(want))
	}
}

func messageEvent(m *pubsubv1.Message) *pubsubv1.Event {
	if m.Pattern != "" {
		return &pubsubv1.Event{Kind: &pubsubv1.Event_Pmessage{Pmessage: m}}
	}
	return &pubsubv1.Event{Kind: &pubsubv1.Event_Message{Message: m}}
}

func FuzzEventsEqualGeneratedCode(f *testing.F) {
	f.Add("news", "", []byte("\xff"), "", "", true, int32(0))
	for _, size := range []int{0, 1, 110, 121, 127, 128, 1<<14 - 10, 1<<14 - 1, 1 << 14} {
		long := strings.Repeat("x", size)
		f.Add("news", "", []byte(long), "", "", size%2 == 0, int32(size))
		f.Add("n"+long, "n*"+long, []byte("é"), "key", long, size%2 == 1, int32(size))
	}
	f.Fuzz(func(t *testing.T, channel, pattern string, payload []byte, key, value string, text bool, count int32) {
		if channel == "" || count < 0 || !utf8.ValidString(strings.Join([]string{channel, pattern, key, value}, " ")) {
			t.Skip("the broker lets no such thing through")
		}
		bare := &pubsubv1.Message{Channel: channel, Pattern: pattern}
		full := &pubsubv1.Message{Channel: channel, Pattern: pattern, Payload: payload, Headers: map[string]string{key: value, key + "2": ""}}
		if text && utf8.Valid(payload) {
			full.Payload, full.Text = nil, string(payload)
		}
		events := wire.Events{Text: text}
		encoded := events.AppendMessages(nil, pattern, []hub.Message{
			{Channel: channel, Payload: payload, Headers: []hub.Header{{Key: key, Value: value}, {Key: key + "2"}}},
			{Channel: channel},
		})
		for _, kind := range []hub.Kind{hub.Channel, hub.Pattern} {
			for _, subscribed := range []bool{true, false} {
				encoded = events.AppendConfirmation(encoded, hub.Confirmation{Kind: kind, Subscribed: subscribed, Name: channel, Count: int(count)})
			}
		}
		channels, patterns := &pubsubv1.ChannelCount{Channel: channel, Count: &count}, &pubsubv1.PatternCount{Pattern: channel, Count: &count}
		wantResponse(t, encoded, messageEvent(full), messageEvent(bare),
			&pubsubv1.Event{Kind: &pubsubv1.Event_Subscribe{Subscribe: channels}},
			&pubsubv1.Event{Kind: &pubsubv1.Event_Unsubscribe{Unsubscribe: channels}},
			&pubsubv1.Event{Kind: &pubsubv1.Event_Psubscribe{Psubscribe: patterns}},
			&pubsubv1.Event{Kind: &pubsubv1.Event_Punsubscribe{Punsubscribe: patterns}})
	})
}

func TestPublisherCannotForgeAFieldOfAnEvent(t *testing.T) {
	forged := field(5, "forged*") + field(6, "unknown")
	batch := wire.Batch{MaxMessages: 1, MaxHeaders: 1}
	receive(t, field(1, field(1, "earlier"), field(1, "news"), field(2, forged), forged, field(3, field(1, "k"), forged))+forged, &batch)
	defer batch.Release()
	for _, pattern := range []string{"", "n*"} {
		wantResponse(t, wire.Events{}.AppendMessages(nil, pattern, batch.Messages),
			messageEvent(&pubsubv1.Message{Channel: "news", Payload: []byte(forged), Headers: map[string]string{"k": ""}, Pattern: pattern}))
	}
}

func TestResponseReleasesItsChunksOnceWhenTheTransportIsDone(t *testing.T) {
	h := hub.New(hub.Options{})
	var subscribers [2]*hub.Subscriber
	for i := range subscribers {
		subscribers[i] = h.NewSubscriber(wire.Events{})
		defer subscribers[i].Close(io.EOF)
		if err := subscribers[i].Subscribe(hub.Topic{Name: "news"}); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if _, err := h.NewPublisher().Publish(t.Context(), hub.Message{Channel: "news", Payload: make([]byte, 10_000)}); err != nil {
			t.Fatal(err)
		}
	}
	var unsent atomic.Int64
	var moves int
	var sent [2]mem.BufferSlice
	var shared []*hub.Chunk
	for i, s := range subscribers {
		chunks, _ := s.Take(nil, math.MaxInt)
		sent[i], _ = wire.Codec{}.Marshal(&wire.Response{Chunks: chunks, Unsent: &unsent, Moved: func() { moves++ }})
		shared = chunks[1:] // after the confirmation
	}
	encoded := sent[0].Materialize()
	message := messageEvent(&pubsubv1.Message{Channel: "news", Payload: make([]byte, 10_000)})
	confirmation := &pubsubv1.Event_Subscribe{Subscribe: &pubsubv1.ChannelCount{Channel: "news", Count: proto.Int32(1)}}
	wantResponse(t, encoded, &pubsubv1.Event{Kind: confirmation}, message, message)

	check := func(when string, responses int) {
		t.Helper()
		if got := unsent.Load(); got != int64(responses*len(encoded)) {
			t.Errorf("%s: Unsent is %d, want %d", when, got, responses*len(encoded))
		}
		for _, chunk := range shared {
			if isRecycled(chunk) != (responses == 0) {
				t.Errorf("%s: a shared chunk is recycled: %t", when, responses != 0)
			}
		}
	}
	transport := sent[0].Reader()
	sent[0].Free()
	check("once Send has returned", 2)
	left := int64(len(shared[1].Bytes()))
	if _, err := transport.Discard(len(encoded) - 1); err != nil {
		t.Fatal(err)
	}
	if got := unsent.Load(); got != int64(len(encoded))+left || moves != 2 {
		t.Errorf("with one byte of the last chunk left to write: Unsent is %d after %d moves", got, moves)
	}
	transport.Close()
	check("with one response written", 1)
	if !bytes.Equal(sent[1].Materialize(), encoded) {
		t.Error("the other response has changed")
	}
	sent[1].Free()
	check("with both written", 0)
}

// isRecycled relies on a recycled chunk having no bytes to give.
func isRecycled(chunk *hub.Chunk) (recycled bool) {
	defer func() { recycled = recover() != nil }()
	return chunk.Bytes() == nil
}

func TestResponseWithNoChunkIsAHeartbeat(t *testing.T) {
	sent, err := wire.Codec{}.Marshal(&wire.Response{})
	if err != nil || sent.Len() != 0 {
		t.Errorf("got %d bytes and error %v, want neither", sent.Len(), err)
	}
}

func TestCodecPassesOtherMessagesToTheStockOne(t *testing.T) {
	want, got := &pubsubv1.Ping{Token: "token"}, &pubsubv1.Ping{}
	sent, err := wire.Codec{}.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	if receive(t, string(sent.Materialize()), got); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
