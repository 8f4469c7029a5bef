package jetstore

import (
	"reflect"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/pubsub/pubsub/server/durable"
)

// The bytes of format 1, before compression, must always mean this head.
const headInFormat1 = "\x07\x02\x03\x04" + "\x01\x05\x06\x07\x08\x09\x0a\x01" + "\x01\x0a" +
	"\x02" + "\x0b\x0c\x01\x05\x0d\x02\x01\x01\x02\x01\x00" + "\x01\x0e\x00"

func TestFormat1IsStable(t *testing.T) {
	both := standing{holder: 5, due: 13, state: held, lastFailure: 2, History: durable.History{Attempts: 2, Failures: 1, Alone: true}}
	want := &head{
		cursor: cursor{chunk: 7, taken: amount{messages: 2, bytes: 3}}, dropped: 4, replaced: []uint64{10},
		members: []member{{id: 5, node: 6, name: 7, joins: 8, toldDropped: 9, toldWith: 10, answered: true}},
		pending: []entry{{sequence: 11, size: 12, standing: both}, {sequence: 12, size: 14, standing: both}},
	}
	if got, err := decodeHead(s2.EncodeSnappy(nil, []byte(headInFormat1))); err != nil || !got.equal(want) {
		t.Fatalf("got %+v (%v), want %+v", got, err, want)
	}
	wantLabel := label{parts: 1, node: 2, content: amount{messages: 3, bytes: 4}, value: []byte{5, 6}}
	if got, err := decodeLabel("AQIDBAUG"); err != nil || !reflect.DeepEqual(got, wantLabel) {
		t.Fatalf("got %+v (%v), want %+v", got, err, wantLabel)
	}
}

func FuzzWhatIsDecodedSurvivesEncoding(f *testing.F) {
	f.Add([]byte(headInFormat1))
	f.Add([]byte("AQIDBAUG"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := decodeHead(s2.EncodeSnappy(nil, data)); err == nil {
			if again, err := decodeHead(h.encode()); err != nil || !again.equal(h) {
				t.Fatalf("%+v became %+v (%v)", h, again, err)
			}
		}
		if l, err := decodeLabel(string(data)); err == nil {
			if again, err := decodeLabel(l.encode()); err != nil || !reflect.DeepEqual(again, l) {
				t.Fatalf("%+v became %+v (%v)", l, again, err)
			}
		}
	})
}
