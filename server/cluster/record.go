package cluster

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/bufpool"
)

// A link carries records: a body's length in four bytes, a kind, the number of a
// call or an announcement in eight bytes, and the body. A body is made of unsigned
// varints, strings that follow their length, and packed messages.
const recordHeaderSize = 13

// maxClaimBytes is the most memory that a length alone, which may be corrupt, claims.
const maxClaimBytes = 8 << 20

type recordKind byte

const (
	recordInterest recordKind = iota + 1 // a topic, and the sender's standing on it
	recordGreeting                       // all of the sender's interests have been sent
	recordSync                           // a call that does nothing
	recordRefresh                        // a call of Config.Refresh
	recordPublish                        // a call with a frame
	recordReply                          // the answer to a call
)

var errMalformed = errors.New("malformed record; do all nodes run the same version?")

func recordHeader(kind recordKind, call uint64, body [][]byte) []byte {
	size := 0
	for _, part := range body {
		size += len(part)
	}
	header := binary.BigEndian.AppendUint32(make([]byte, 0, recordHeaderSize), uint32(size))
	return binary.BigEndian.AppendUint64(append(header, byte(kind)), call)
}

type record struct {
	kind recordKind
	call uint64
	body []byte
	// buffer, if set, holds the body, and may be recycled once that is done with.
	buffer *[]byte
}

// An assembler cuts a stream into records.
type assembler struct {
	header  []byte // of the next record, as far as it has come
	partial record // whose body is coming in pieces, if it has a buffer
	missing int
}

// feed hands on the records that data completes. Their bodies may point into data.
func (a *assembler) feed(data []byte, handle func(record) error) error {
	for len(data) > 0 {
		if a.partial.buffer == nil {
			n := min(recordHeaderSize-len(a.header), len(data))
			if a.header, data = append(a.header, data[:n]...), data[n:]; len(a.header) < recordHeaderSize {
				return nil
			}
			a.missing = int(binary.BigEndian.Uint32(a.header))
			a.partial = record{kind: recordKind(a.header[4]), call: binary.BigEndian.Uint64(a.header[5:])}
			if a.header = a.header[:0]; a.missing > len(data) {
				a.partial.buffer = bufpool.Get(min(a.missing, maxClaimBytes))
				a.partial.body = (*a.partial.buffer)[:0]
			}
		}
		n := min(a.missing, len(data))
		if a.partial.buffer == nil {
			a.partial.body = data[:n]
		} else {
			a.partial.body = append(a.partial.body, data[:n]...)
		}
		if data, a.missing = data[n:], a.missing-n; a.missing > 0 {
			return nil
		}
		whole := a.partial
		a.partial = record{}
		if err := handle(whole); err != nil {
			return err
		}
	}
	return nil
}

func appendNumbers(dst []byte, numbers ...int) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func appendTopic(dst []byte, topic hub.Topic) []byte {
	dst = append(appendNumbers(dst, int(topic.Kind), len(topic.Name)), topic.Name...)
	return append(appendNumbers(dst, len(topic.Group)), topic.Group...)
}

// A reader reads a body. Once a field is malformed, err is set and all are zero.
type reader struct {
	rest []byte
	err  error
}

// upTo reads a number that may not exceed limit.
func (r *reader) upTo(limit int) int {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 || limit < 0 || value > uint64(limit) {
		r.rest, r.err = nil, errMalformed
		return 0
	}
	r.rest = r.rest[n:]
	return int(value)
}

func (r *reader) number() int { return r.upTo(math.MaxInt) }

// count reads the number of some items that follow, of at least a byte each.
func (r *reader) count() int {
	if n := r.number(); n <= len(r.rest) {
		return n
	}
	r.rest, r.err = nil, errMalformed
	return 0
}

func (r *reader) text() string {
	n := r.count()
	text := string(r.rest[:n])
	r.rest = r.rest[n:]
	return text
}

func (r *reader) topic() hub.Topic {
	return hub.Topic{Kind: hub.Kind(r.upTo(int(hub.Pattern))), Name: r.text(), Group: r.text()}
}
