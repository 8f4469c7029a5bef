package pebblestore

// This file is format version 1. A change to what it writes needs a new
// FormatVersion, a new fixture, and a change to docs/storage.md.

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

var errDamaged = errors.New("the stored data is damaged")

// Apart from versionKey, a key is a space, a durable's id or zero, and a number.
const (
	versionKey  = "version"
	bodySpace   = 'b' // messages that several chunks share, numbered as written
	countSpace  = 'c' // how many chunks refer to the body of that number
	recordSpace = 'd' // numbered by kind of record
	chunkSpace  = 'm' // numbered by the sequence of the chunk's last message
	keySize     = 1 + 8 + 8
)

// The kinds of record that a durable has.
const (
	settingsRecord = iota + 1
	tailRecord
	headRecord
)

func key(space byte, id, number uint64) []byte {
	k := make([]byte, keySize)
	k[0] = space
	binary.BigEndian.PutUint64(k[1:], id)
	binary.BigEndian.PutUint64(k[9:], number)
	return k
}

// splitKey returns zeros, which no key uses, for one of the wrong size.
func splitKey(k []byte) (id, number uint64) {
	if len(k) != keySize {
		return 0, 0
	}
	return binary.BigEndian.Uint64(k[1:]), binary.BigEndian.Uint64(k[9:])
}

// A chunk's value is a header and a body, whose first byte says what follows.
const (
	chunkHeaderSize = 8 + 4

	plainBody  = 0 // consecutive messages in their packed form
	snappyBody = 1 // the same as one Snappy block
	sharedBody = 2 // the number of a body in bodySpace

	sharedBodySize = 1 + 8
)

func sharedNumber(body []byte) (number uint64, shared bool) {
	if len(body) != sharedBodySize || body[0] != sharedBody {
		return 0, false
	}
	return binary.BigEndian.Uint64(body[1:]), true
}

func appendChunkHeader(dst []byte, stored time.Time, count int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(stored.UnixMilli())), uint32(count))
}

func cutChunkHeader(value []byte) (stored time.Time, count uint64, body []byte, ok bool) {
	if len(value) < chunkHeaderSize {
		return time.Time{}, 0, nil, false
	}
	stored = time.UnixMilli(int64(binary.BigEndian.Uint64(value)))
	return stored, uint64(binary.BigEndian.Uint32(value[8:])), value[chunkHeaderSize:], true
}

func appendSettings(dst []byte, s *durable.Settings) []byte {
	dst = appendText(dst, s.Name)
	dst = appendNumbers(dst, uint64(s.MaxBytes), flag(s.DropOldest), uint64(s.MaxFailures), uint64(s.AckTimeout))
	for _, names := range [][]string{s.Channels, s.Patterns} {
		dst = appendNumbers(dst, uint64(len(names)))
		for _, name := range names {
			dst = appendText(dst, name)
		}
	}
	return dst
}

func (q *queue) appendTail(dst []byte) []byte {
	return appendNumbers(dst, q.tail.sequence, q.tail.offset)
}

// appendHead saves messages in flight as if their consumers had gone, which is
// how a restart will find them.
func (q *queue) appendHead(dst []byte) []byte {
	dropped := q.dropped
	for _, c := range q.consumers {
		dropped += c.toldAhead + c.toldLoose
	}
	dst = appendNumbers(dst, q.fresh.sequence, q.fresh.offset, q.trimmed.sequence, q.trimmed.offset,
		uint64(dropped)+uint64(q.pending.evicted))
	var previous uint64
	for e := range q.pending.live() {
		dst = appendNumbers(dst, e.sequence-previous, e.chunk-e.sequence,
			uint64(e.size), uint64(e.attempts), uint64(e.failures), flag(e.alone))
		previous = e.sequence
	}
	return dst
}

// decode applies one record to q, and reports whether it was well formed.
func (q *queue) decode(kind uint64, value []byte) bool {
	d := decoder{rest: value}
	switch kind {
	case settingsRecord:
		q.settings = &durable.Settings{
			Name:        d.text(),
			MaxBytes:    int64(d.number()),
			DropOldest:  d.number() != 0,
			MaxFailures: int(d.number()),
			AckTimeout:  time.Duration(d.number()),
			Channels:    d.texts(),
			Patterns:    d.texts(),
		}
	case tailRecord:
		q.tail = position{d.number(), d.number()}
		q.synced = q.tail.sequence
	case headRecord:
		q.decodeHead(&d)
	default:
		return false
	}
	inOrder := 0 < q.fresh.sequence && q.fresh.sequence <= q.tail.sequence && q.tail.sequence <= math.MaxInt64/2
	return !d.failed && len(d.rest) == 0 && inOrder
}

func (q *queue) decodeHead(d *decoder) {
	q.fresh = position{d.number(), d.number()}
	q.trimmed = position{d.number(), d.number()}
	q.dropped = int64(d.number())
	for sequence := uint64(0); len(d.rest) > 0; {
		step := d.number()
		if step == 0 || step >= q.fresh.sequence-sequence {
			d.failed = true
			return
		}
		sequence += step
		q.pending.add(entry{
			sequence: sequence,
			chunk:    sequence + d.number(),
			size:     int32(d.number()),
			attempts: int32(d.number()),
			failures: int32(d.number()),
			alone:    d.number() != 0,
		})
	}
	q.spared = q.pending.chunksBefore(q.trimmed.sequence)
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

func appendText(dst []byte, text string) []byte {
	return append(appendNumbers(dst, uint64(len(text))), text...)
}

// A decoder reads a record's fields. Once one is malformed, all are zero.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	number, size := binary.Uvarint(d.rest)
	if size <= 0 {
		*d = decoder{failed: true}
		return 0
	}
	d.rest = d.rest[size:]
	return number
}

func (d *decoder) text() string {
	size := d.number()
	if size > uint64(len(d.rest)) {
		*d = decoder{failed: true}
		return ""
	}
	text := string(d.rest[:size])
	d.rest = d.rest[size:]
	return text
}

func (d *decoder) texts() (texts []string) {
	for count := d.number(); count > 0 && !d.failed; count-- {
		texts = append(texts, d.text())
	}
	return texts
}
