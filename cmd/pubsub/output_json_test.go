package main

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode"

	"github.com/pubsub/pubsub/client"
)

func FuzzJSONOutputDecodesToTheMessage(f *testing.F) {
	f.Add("a\"\\\x00\u2028😀", []byte("\b\f\x7f\ufffd"))
	f.Add("\xff", []byte("\xff"))
	f.Fuzz(func(t *testing.T, name string, payload []byte) {
		line := appendJSON(nil, &client.Message{Channel: name, Pattern: name, Payload: payload, Headers: map[string]string{name: name}})
		var got struct {
			Channel, Pattern, Payload string
			Binary                    []byte `json:"payload_base64"`
			Headers                   map[string]string
		}
		err := json.Unmarshal(line, &got)
		name = string([]rune(name)) // with U+FFFD for each byte that is not UTF-8
		if err != nil || bytes.ContainsFunc(line, unicode.IsControl) ||
			got.Channel != name || got.Pattern != name || got.Headers[name] != name || got.Payload+string(got.Binary) != string(payload) {
			t.Fatalf("%q decodes to %+v, %v", line, got, err)
		}
	})
}

func BenchmarkJSONOutput(b *testing.B) {
	m := client.Message{Channel: "orders.eu", Payload: bytes.Repeat([]byte("x"), 128)}
	var line []byte
	for b.Loop() {
		line = appendJSON(line[:0], &m)
	}
}
