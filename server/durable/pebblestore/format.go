package pebblestore

// This file is format version 2. A change to what it writes needs a new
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
	delaysRecord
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
	dst = durable.AppendNumbers(dst, uint64(s.MaxBytes), durable.Bit(s.DropOldest), uint64(s.MaxFailures), uint64(s.AckTimeout))
	for _, names := range [][]string{s.Channels, s.Patterns} {
		dst = durable.AppendNumbers(dst, uint64(len(names)))
		for _, name := range names {
			dst = appendText(dst, name)
		}
	}
	return dst
}

func (q *queue) appendTail(dst []byte) []byte {
	return durable.AppendNumbers(dst, q.tail.sequence, q.tail.offset)
}

// appendHead saves messages in flight as if their consumers had gone, which is
// how a restart will find them.
func (q *queue) appendHead(dst []byte) []byte {
	dropped := q.dropped
	for _, c := range q.consumers {
		dropped += c.toldAhead + c.toldLoose
	}
	dst = durable.AppendNumbers(dst, q.fresh.sequence, q.fresh.offset, q.trimmed.sequence, q.trimmed.offset,
		uint64(dropped)+uint64(q.pending.evicted))
	var previous uint64
	for e := range q.pending.live() {
		dst = durable.AppendNumbers(dst, e.sequence-previous, e.chunk-e.sequence,
			uint64(e.size), uint64(e.Attempts), uint64(e.Failures), durable.Bit(e.Alone))
		previous = e.sequence
	}
	return dst
}

// appendDelays saves how long each delayed message has yet to wait. Both times are
// rounded up.
func (q *queue) appendDelays(dst []byte) []byte {
	dst = durable.AppendNumbers(dst, uint64(time.Now().UnixMilli()+1))
	now, previous := q.store.now(), uint64(0)
	for e := range q.pending.all() {
		if e.state == delayed {
			dst = durable.AppendNumbers(dst, e.sequence-previous, uint64(max(0, e.due-now).Milliseconds()+1))
			previous = e.sequence
		}
	}
	return dst
}

// decode applies one record to q, and reports whether it was well formed.
func (q *queue) decode(kind uint64, value []byte) bool {
	d := durable.Fields{Rest: value}
	switch kind {
	case settingsRecord:
		q.settings = &durable.Settings{
			Name:        readText(&d),
			MaxBytes:    int64(d.Number()),
			DropOldest:  d.Number() != 0,
			MaxFailures: int(d.Number()),
			AckTimeout:  time.Duration(d.Number()),
			Channels:    readTexts(&d),
			Patterns:    readTexts(&d),
		}
	case tailRecord:
		q.tail = position{d.Number(), d.Number()}
		q.synced = q.tail.sequence
	case headRecord:
		q.decodeHead(&d)
	case delaysRecord:
		q.decodeDelays(&d)
	default:
		return false
	}
	inOrder := 0 < q.fresh.sequence && q.fresh.sequence <= q.tail.sequence && q.tail.sequence <= math.MaxInt64/2
	return !d.Failed && len(d.Rest) == 0 && inOrder
}

func (q *queue) decodeHead(d *durable.Fields) {
	q.fresh = position{d.Number(), d.Number()}
	q.trimmed = position{d.Number(), d.Number()}
	q.dropped = int64(d.Number())
	for sequence := uint64(0); len(d.Rest) > 0; {
		step := d.Number()
		if step == 0 || step >= q.fresh.sequence-sequence {
			d.Failed = true
			return
		}
		sequence += step
		q.pending.add(entry{
			sequence: sequence,
			chunk:    sequence + d.Number(),
			size:     int32(d.Number()),
			History:  durable.History{Attempts: int32(d.Number()), Failures: int32(d.Number()), Alone: d.Number() != 0},
		})
	}
	q.spared = q.pending.chunksBefore(q.trimmed.sequence)
}

// decodeDelays leaves in each due the time left, which [queue.resume] makes a deadline.
func (q *queue) decodeDelays(d *durable.Fields) {
	// A clock that was set back must not lengthen a delay.
	passed := max(0, time.Since(time.UnixMilli(int64(d.Number()))))
	q.delaysSaved = true
	for sequence := uint64(0); len(d.Rest) > 0; {
		sequence += d.Number()
		e, left := q.pending.find(sequence), time.Duration(d.Number())*time.Millisecond
		if e == nil {
			d.Failed = true
			return
		}
		if left > passed {
			q.pending.move(e, delayed)
			e.due = left - passed
		}
	}
}

func appendText(dst []byte, text string) []byte {
	return append(durable.AppendNumbers(dst, uint64(len(text))), text...)
}

func readText(d *durable.Fields) string {
	size := d.Count()
	text := string(d.Rest[:size])
	d.Rest = d.Rest[size:]
	return text
}

func readTexts(d *durable.Fields) (texts []string) {
	for range d.Count() {
		texts = append(texts, readText(d))
	}
	return texts
}
