package jetstore

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/pubsub/pubsub/server/durable"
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
	packed := durable.AppendNumbers(nil, l.parts, l.node, uint64(l.content.messages), uint64(l.content.bytes))
	return base64.StdEncoding.EncodeToString(append(packed, l.value...))
}

func decodeLabel(text string) (label, error) {
	packed, err := base64.StdEncoding.DecodeString(text)
	r := durable.Fields{Rest: packed}
	l := label{parts: r.Number(), node: r.Number(), content: amount{int64(r.Number()), int64(r.Number())}}
	if l.value = r.Rest; err != nil || r.Failed || l.parts > batchMessages || uint64(l.content.messages) > chunkMessages {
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
