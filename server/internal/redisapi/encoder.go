package redisapi

import (
	"strconv"

	"github.com/pubsub/pubsub/hub"
)

// A protocol is a version of RESP, and the [hub.Encoder] of its pushes.
type protocol uint8

const (
	resp2 protocol = 2
	resp3 protocol = 3
)

// marker returns the first byte of a kind of list that in RESP2 is an array.
func (p protocol) marker(kind byte) byte {
	if p == resp2 {
		return '*'
	}
	return kind
}

func (p protocol) appendNull(dst []byte) []byte {
	if p == resp2 {
		return append(dst, "$-1\r\n"...)
	}
	return append(dst, "_\r\n"...)
}

// AppendMessages leaves out headers, for which RESP's messages have no place.
func (p protocol) AppendMessages(dst []byte, pattern string, messages []hub.Message) []byte {
	for i := range messages {
		dst = append(dst, p.marker('>'))
		if pattern == "" {
			dst = append(dst, "3\r\n$7\r\nmessage\r\n"...)
		} else {
			dst = appendBulk(append(dst, "4\r\n$8\r\npmessage\r\n"...), pattern)
		}
		dst = appendBulk(appendBulk(dst, messages[i].Channel), messages[i].Payload)
	}
	return dst
}

func (p protocol) AppendConfirmation(dst []byte, c hub.Confirmation) []byte {
	verb := "unsubscribe"
	if c.Subscribed {
		verb = "subscribe"
	}
	if c.Kind == hub.Pattern {
		verb = "p" + verb
	}
	dst = appendBulk(appendNumber(dst, p.marker('>'), 3), verb)
	if c.Name == "" {
		dst = p.appendNull(dst)
	} else {
		dst = appendBulk(dst, c.Name)
	}
	return appendNumber(dst, ':', c.Count)
}

func appendBulk[T string | []byte](dst []byte, text T) []byte {
	return append(append(appendNumber(dst, '$', len(text)), text...), '\r', '\n')
}

// appendNumber appends an integer, or the length that starts a string or a list.
func appendNumber(dst []byte, marker byte, n int) []byte {
	return append(strconv.AppendInt(append(dst, marker), int64(n), 10), '\r', '\n')
}
