package wire_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
)

// forEachSize times a message, on average, in batches of about 256 KiB.
func forEachSize(b *testing.B, prepare func(messages []hub.Message) (each func())) {
	b.Helper()
	for _, size := range []int{16, 128, 1024} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			messages := slices.Repeat([]hub.Message{{Channel: "orders.eu", Payload: make([]byte, size)}}, 256<<10/(size+16))
			each := prepare(messages)
			b.ResetTimer()
			for i := 0; i < b.N; i += len(messages) {
				each()
			}
		})
	}
}

func request(outbox *wire.Outbox, messages []hub.Message) mem.BufferSlice {
	for i := range messages {
		m := &messages[i]
		outbox.Add(wire.PublishSize(m.Channel, m.Payload, nil), m.Channel, m.Payload, nil)
	}
	return outbox.Take().MarshalWire()
}

// inFrames cuts a message as HTTP/2 does.
func inFrames(encoded []byte) (frames mem.BufferSlice) {
	for frame := range slices.Chunk(encoded, 16<<10) {
		frames = append(frames, mem.SliceBuffer(frame))
	}
	return frames
}

func BenchmarkOutbox(b *testing.B) {
	forEachSize(b, func(messages []hub.Message) func() {
		var outbox wire.Outbox
		return func() { request(&outbox, messages).Free() }
	})
}

func BenchmarkBatch(b *testing.B) {
	forEachSize(b, func(messages []hub.Message) func() {
		frames := inFrames(request(new(wire.Outbox), messages).Materialize())
		return func() {
			batch := wire.Batch{MaxMessages: len(messages)}
			if err := batch.UnmarshalWire(frames); err != nil || len(batch.Messages) != len(messages) {
				b.Fatal(err, batch.Err)
			}
			batch.Release()
		}
	})
}

func BenchmarkEvents(b *testing.B) {
	forEachSize(b, func(messages []hub.Message) func() {
		var events []byte
		return func() { events = wire.Events{}.AppendMessages(events[:0], "", messages) }
	})
}

func BenchmarkInbox(b *testing.B) {
	forEachSize(b, func(messages []hub.Message) func() {
		frames := inFrames(wire.Events{}.AppendMessages(nil, "", messages))
		var inbox wire.Inbox
		var m wire.Delivery
		return func() {
			err := inbox.UnmarshalWire(frames)
			for run := &inbox.Parts[0].Deliveries; run.Len() > 0 && err == nil; {
				err = run.Next(&m)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}
