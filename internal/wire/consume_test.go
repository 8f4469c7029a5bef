package wire_test

import (
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/wire"
)

func FuzzConsumeResponseEqualsGeneratedCode(f *testing.F) {
	f.Add("news", []byte("\xff"), "", "", true, uint64(math.MaxUint64), int32(math.MaxInt32), int64(math.MaxInt64))
	for _, size := range []int{0, 1, 90, 110, 127, 128, 1<<14 - 40, 1 << 14} {
		long := strings.Repeat("x", size)
		f.Add("news", []byte(long), "", "", size%2 == 0, uint64(size+1), int32(1), int64(0))
		f.Add("n"+long, []byte("é"), "key", long, size%2 == 1, uint64(1), int32(size+1), int64(size))
	}
	f.Fuzz(func(t *testing.T, channel string, payload []byte, key, value string, text bool, sequence uint64, attempt int32, dropped int64) {
		if channel == "" || sequence == 0 || attempt < 1 || dropped < 0 || !utf8.ValidString(channel+" "+key+" "+value) {
			t.Skip("no store gives such a thing")
		}
		messages := []hub.Message{
			{Channel: channel, Payload: payload, Headers: []hub.Header{{Key: key, Value: value}, {Key: key + "2"}}},
			{Channel: channel},
		}
		full := &pubsubv1.Message{Channel: channel, Payload: payload, Headers: map[string]string{key: value, key + "2": ""}}
		if text && utf8.Valid(payload) {
			full.Payload, full.Text = nil, string(payload)
		}
		want := &pubsubv1.ConsumeResponse{Dropped: dropped, Deliveries: []*pubsubv1.Delivery{
			{Sequence: sequence, Attempt: attempt, Message: full},
			{Sequence: sequence, Attempt: attempt, Message: &pubsubv1.Message{Channel: channel}},
		}}

		var unsent atomic.Int64
		room := wire.DeliverySize(&messages[0]) + wire.DeliverySize(&messages[1])
		response := wire.NewConsumeResponse(room, dropped, &unsent)
		for i := range messages {
			response.Add(sequence, int(attempt), &messages[i], text)
		}
		buffers := response.MarshalWire()

		got := &pubsubv1.ConsumeResponse{}
		if err := proto.Unmarshal(buffers.Materialize(), got); err != nil || !proto.Equal(got, want) {
			t.Errorf("got %.300s and error %v, want %.300s", got, err, want)
		}
		if size := proto.Size(want); buffers.Len() != size || unsent.Load() != int64(size) {
			t.Errorf("got %d bytes, %d of them unsent, and the generated code writes %d", buffers.Len(), unsent.Load(), size)
		}
		if want.Dropped = 0; proto.Size(want) > room {
			t.Errorf("the deliveries take %d bytes, and were given room for %d", proto.Size(want), room)
		}
		if buffers.Free(); unsent.Load() != 0 {
			t.Errorf("%d bytes count as unsent after the transport is done", unsent.Load())
		}
	})
}
