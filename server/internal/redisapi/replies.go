package redisapi

import (
	"strings"

	"github.com/pubsub/pubsub/internal/bufpool"
)

// replies collects what a connection has yet to send. It holds a buffer only while
// there is something in it.
type replies struct {
	protocol protocol
	muted    bool // by CLIENT REPLY
	buffer   *[]byte
}

func (r *replies) bytes() []byte {
	if r.buffer == nil {
		return nil
	}
	return *r.buffer
}

func (r *replies) clear() {
	if r.buffer != nil {
		bufpool.Put(r.buffer)
		r.buffer = nil
	}
}

// add appends a reply that has size bytes beside its framing.
func (r *replies) add(size int, encode func(dst []byte) []byte) {
	const framingBytes = 32
	if r.muted {
		return
	}
	if held := r.bytes(); cap(held)-len(held) < size+framingBytes {
		larger := bufpool.Get(2*len(held) + size + framingBytes)
		*larger = append((*larger)[:0], held...)
		r.clear()
		r.buffer = larger
	}
	*r.buffer = encode(*r.buffer)
}

func (r *replies) number(marker byte, n int) {
	r.add(0, func(dst []byte) []byte { return appendNumber(dst, marker, n) })
}

func (r *replies) integer(n int) { r.number(':', n) }
func (r *replies) array(n int)   { r.number('*', n) }
func (r *replies) set(n int)     { r.number(r.protocol.marker('~'), n) }
func (r *replies) null()         { r.add(0, r.protocol.appendNull) }

// pairs starts a map.
func (r *replies) pairs(n int) {
	if r.protocol == resp2 {
		n *= 2
	}
	r.number(r.protocol.marker('%'), n)
}

func (r *replies) bulk(texts ...string) {
	for _, text := range texts {
		r.add(len(text), func(dst []byte) []byte { return appendBulk(dst, text) })
	}
}

// verbatim adds a text that is meant to be shown as it is.
func (r *replies) verbatim(text string) {
	if r.protocol == resp2 {
		r.bulk(text)
		return
	}
	r.number('=', len("txt:")+len(text))
	r.line("txt:", text)
}

func (r *replies) line(prefix, text string) {
	r.add(len(text), func(dst []byte) []byte { return append(append(append(dst, prefix...), text...), '\r', '\n') })
}

func (r *replies) status(text string) { r.line("+", text) }

// oneLine keeps a client's text, echoed in an error, from forging another reply.
var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func (r *replies) fail(err error) {
	if reply := replyTo(err); reply != "" {
		r.line("-", oneLine.Replace(string(reply)))
	}
}
