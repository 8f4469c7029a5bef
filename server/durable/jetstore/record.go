package jetstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"
)

// The kinds of record, as their subjects spell them.
const (
	settingsKind = "settings"
	chunkKind    = "chunk"
	headKind     = "head"
	leaseKind    = "lease"
)

const (
	recordHeader = "Pubsub-Record"
	// inlineBytes is the largest value that travels in the header.
	inlineBytes = 8 << 10
)

var errDamaged = errors.New("a record is damaged")

// An amount is a number of messages, and the sum of their sizes.
type amount struct{ messages, bytes int64 }

func (a amount) plus(b amount) amount  { return amount{a.messages + b.messages, a.bytes + b.bytes} }
func (a amount) minus(b amount) amount { return amount{a.messages - b.messages, a.bytes - b.bytes} }

// A record is one value to be written.
type record struct {
	kind, key string
	value     []byte
	content   amount      // of a chunk
	header    nats.Header // conditions and instructions for JetStream
}

// A label is what the header of a record says.
type label struct {
	parts   uint64
	node    uint64
	content amount
	value   []byte // if there are no parts
}

func (l label) encode() string {
	packed := appendNumbers(nil, l.parts, l.node, uint64(l.content.messages), uint64(l.content.bytes))
	return base64.StdEncoding.EncodeToString(append(packed, l.value...))
}

func decodeLabel(text string) (label, error) {
	packed, err := base64.StdEncoding.DecodeString(text)
	r := numberReader{rest: packed}
	l := label{parts: r.next(), node: r.next(), content: amount{int64(r.next()), int64(r.next())}}
	if l.value = r.rest; err != nil || r.failed || l.parts > batchMessages || uint64(l.content.messages) > chunkMessages {
		return label{}, errDamaged
	}
	return l, nil
}

// nameKey stands for a name in a subject, where a user's string is never safe.
func nameKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}

func numberKey(number uint64) string {
	return strconv.FormatUint(number, 10)
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

// A numberReader reads unsigned varints. Once one is malformed, all are zero.
type numberReader struct {
	rest   []byte
	failed bool
}

func (r *numberReader) next() uint64 {
	number, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return number
}

// count reads the length of a list, which cannot exceed the bytes that follow.
func (r *numberReader) count() int {
	count := r.next()
	if count > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return 0
	}
	return int(count)
}
