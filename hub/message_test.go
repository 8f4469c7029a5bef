package hub_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pubsub/pubsub/hub"
)

const packedSample = "\x04news\x02hi\x02\x01k\x01v\x00\x00"

func TestPackedFormIsFixed(t *testing.T) {
	m := hub.Message{Channel: "news", Payload: []byte("hi"), Headers: []hub.Header{{Key: "k", Value: "v"}, {}}}
	want(t, "AppendMessage", string(hub.AppendMessage([]byte("kept"), &m)), "kept"+packedSample)
	want(t, "Size", m.Size(), 8)
	wantCut(t, []byte(packedSample+"rest"), m, []byte("rest"))
	for length := range len(packedSample) {
		_, _, err := hub.CutMessage([]byte(packedSample[:length]))
		wantError(t, "a truncated message", err, hub.ErrMalformed)
	}
}

func wantCut(t *testing.T, packed []byte, m hub.Message, rest []byte) {
	t.Helper()
	got, gotRest, err := hub.CutMessage(packed)
	if err != nil || got.Channel != m.Channel || !bytes.Equal(got.Payload, m.Payload) ||
		!slices.Equal(got.Headers, m.Headers) || !bytes.Equal(gotRest, rest) {
		t.Errorf("CutMessage(%q) = %q, %q, %v; want %q, %q", packed, got, gotRest, err, m, rest)
	}
}

func FuzzCutMessage(f *testing.F) {
	f.Add([]byte(packedSample + "rest"))
	f.Add([]byte("\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add(bytes.Repeat([]byte{0x80, 1}, 200))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := hub.Message{Channel: string(data), Payload: data, Headers: []hub.Header{{Value: string(data)}}}
		wantCut(t, append(hub.AppendMessage(nil, &whole), data...), whole, data)

		m, rest, err := hub.CutMessage(data)
		if err != nil {
			wantError(t, "CutMessage", err, hub.ErrMalformed)
			return
		}
		repacked := hub.AppendMessage(nil, &m)
		if !bytes.HasSuffix(data, rest) || len(repacked)+len(rest) > len(data) {
			t.Errorf("CutMessage(%q) = %q, %q: more than it was given", data, m, rest)
		}
		wantCut(t, repacked, m, nil)
	})
}
