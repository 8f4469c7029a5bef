package cluster

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/pubsub/pubsub/hub"
)

func FuzzRecordsAreTheSameHoweverTheStreamIsCut(f *testing.F) {
	body := []byte("a body")
	f.Add(slices.Concat(recordHeader(recordReply, 7, [][]byte{body}), body, recordHeader(recordSync, 8, nil)), uint8(4))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		rewrite := func(size int) (out []byte) {
			var a assembler
			for piece := range slices.Chunk(stream, size) {
				_ = a.feed(piece, func(r record) error {
					out = append(append(out, recordHeader(r.kind, r.call, [][]byte{r.body})...), r.body...)
					return nil
				})
			}
			return out
		}
		whole, cut := rewrite(len(stream)+1), rewrite(int(size)+1)
		if !bytes.Equal(whole, cut) || !bytes.HasPrefix(stream, whole) {
			t.Errorf("read %q whole, and %q in pieces", whole, cut)
		}
	})
}

func FuzzAFrameIsRefusedOrReadsBackTheSame(f *testing.F) {
	seed := frame{lane: 1, patience: 2, learned: 3, count: 1, shares: shares{[]hub.Topic{{Name: "a", Group: "g"}}, []pick{{0, 0}}}}
	f.Add(hub.AppendMessage(seed.head(), &hub.Message{Channel: "a", Payload: []byte("b"), Headers: []hub.Header{{Key: "k"}}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		read, err := readFrame(body)
		if err != nil {
			return
		}
		if again, err := readFrame(append(read.head(), read.messages...)); err != nil || !reflect.DeepEqual(read, again) {
			t.Fatalf("%+v read back as %+v (%v)", read, again, err)
		}
		messages, err := read.unpack(nil)
		if err == nil && len(messages) != read.count {
			t.Errorf("%d messages in a frame of %d", len(messages), read.count)
		}
		for i := range messages {
			read.shares.has(i, hub.Topic{Name: "a", Group: "g"})
		}
	})
}
