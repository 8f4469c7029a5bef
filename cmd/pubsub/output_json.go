package main

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/pubsub/pubsub/client"
)

// appendJSON appends a message as one object. It is several times as fast as
// encoding/json, which could not keep up with a subscription (BenchmarkJSONOutput).
func appendJSON(dst []byte, m *client.Message) []byte {
	dst = appendQuoted(append(dst, `{"type":`...), kindOf(m))
	if m.Sequence != 0 {
		dst = strconv.AppendUint(append(dst, `,"sequence":`...), m.Sequence, 10)
		dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(m.Attempt), 10)
	}
	if m.Pattern != "" {
		dst = appendQuoted(append(dst, `,"pattern":`...), m.Pattern)
	}
	dst = appendQuoted(append(dst, `,"channel":`...), m.Channel)
	if utf8.Valid(m.Payload) {
		dst = appendEscaped(append(dst, `,"payload":"`...), m.Payload, asJSON)
	} else {
		dst = base64.StdEncoding.AppendEncode(append(dst, `,"payload_base64":"`...), m.Payload)
	}
	dst = append(dst, '"')
	if len(m.Headers) > 0 {
		dst = append(dst, `,"headers":{`...)
		for _, key := range slices.Sorted(maps.Keys(m.Headers)) {
			dst = append(appendQuoted(append(appendQuoted(dst, key), ':'), m.Headers[key]), ',')
		}
		dst[len(dst)-1] = '}'
	}
	return append(dst, '}')
}

func appendQuoted(dst []byte, text string) []byte {
	return append(appendEscaped(append(dst, '"'), []byte(text), asJSON), '"')
}
