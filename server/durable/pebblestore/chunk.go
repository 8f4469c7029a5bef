package pebblestore

// This file keeps down the bytes that chunks take, since the disk's bandwidth is
// what limits publishing (BenchmarkPipelinedAppend). A chunk is compressed, and
// one that several durables have in common is written once, as a shared body.

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/s2"

	"github.com/pubsub/pubsub/server/durable"
)

// worthwhileBytes is the least that is worth compressing or sharing.
const worthwhileBytes = 1 << 10

// incompressibleRun is how many times its own size is stored as it is after a chunk
// that would not shrink. Trying each would take most of the committer's time.
const incompressibleRun = 16

// A span is the chunks of one durable whose numbers are in [from, end).
type span struct{ id, from, end uint64 }

// writeChunks adds the sealed chunks to the batch.
func (c *committer) writeChunks(now time.Time) {
	c.findTwins()
	for _, chunk := range c.chunks {
		c.record = appendChunkHeader(c.record[:0], now, chunk.count)
		switch original := chunk.original; {
		case original.twins == 0:
			c.setBody(key(chunkSpace, chunk.id, chunk.last), c.record, chunk.packed)
		case original == chunk:
			c.commits.lastBody++
			chunk.body = c.commits.lastBody
			c.setBody(key(bodySpace, 0, chunk.body), nil, chunk.packed)
			_ = c.batch.Set(key(countSpace, 0, chunk.body), durable.AppendNumbers(nil, uint64(1+chunk.twins)), nil)
			fallthrough
		default:
			c.record = binary.BigEndian.AppendUint64(append(c.record, sharedBody), original.body)
			_ = c.batch.Set(key(chunkSpace, chunk.id, chunk.last), c.record, nil)
		}
	}
	for _, chunk := range c.chunks {
		if cap(chunk.packed) <= 2*chunkBytes {
			chunks.Put(chunk)
		}
	}
	clear(c.chunks)
	c.chunks = c.chunks[:0]
}

// findTwins points each sealed chunk to the first with the same messages.
func (c *committer) findTwins() {
	seed, seen := maphash.MakeSeed(), map[uint64]*chunk{}
	for _, chunk := range c.chunks {
		if chunk.original = chunk; len(c.tails) == 1 || len(chunk.packed) < worthwhileBytes {
			continue
		}
		hash := maphash.Bytes(seed, chunk.packed)
		if first := seen[hash]; first != nil && bytes.Equal(first.packed, chunk.packed) {
			chunk.original = first
			first.twins++
		} else {
			seen[hash] = chunk
		}
	}
}

// setBody adds a value to the batch: header, and then a body of packed messages.
func (c *committer) setBody(key, header, packed []byte) {
	kind, content := c.compress(packed)
	set := c.batch.SetDeferred(len(key), len(header)+1+len(content))
	copy(set.Key, key)
	set.Value[copy(set.Value, header)] = kind
	copy(set.Value[len(header)+1:], content)
	_ = set.Finish()
}

// compress returns packed messages as they are, unless it can save an eighth.
func (c *committer) compress(packed []byte) (kind byte, content []byte) {
	if c.commits.uncompressed -= len(packed); c.commits.uncompressed > 0 || len(packed) < worthwhileBytes {
		return plainBody, packed
	}
	if c.scratch = s2.EncodeSnappy(c.scratch[:cap(c.scratch)], packed); len(c.scratch) > len(packed)-len(packed)/8 {
		c.commits.uncompressed = incompressibleRun * len(packed)
		return plainBody, packed
	}
	c.commits.uncompressed = 0
	return snappyBody, c.scratch
}

// expandBody appends the packed messages that a chunk's body stands for.
func expandBody(dst, body []byte, reader pebble.Reader) ([]byte, error) {
	if number, shared := sharedNumber(body); shared {
		value, closer, err := reader.Get(key(bodySpace, 0, number))
		if err != nil {
			return dst, err
		}
		defer closer.Close()
		body = value
	}
	switch {
	case len(body) > 0 && body[0] == plainBody:
		return append(dst, body[1:]...), nil
	case len(body) > 0 && body[0] == snappyBody:
		if size, err := s2.DecodedLen(body[1:]); err == nil && size <= MaxCopyBytes {
			dst = slices.Grow(dst, size)
			if packed, err := s2.Decode(dst[len(dst):len(dst)+size], body[1:]); err == nil {
				return dst[:len(dst)+len(packed)], nil
			}
		}
	}
	return dst, errDamaged
}

// releaseBodies drops the references of the chunks that the batch deletes, and
// deletes each body that is left with none. It returns a span around those.
//
// What it cannot read costs only the space of a body, and so does not stop the store.
func (c *committer) releaseBodies() (deleted span) {
	var err error
	released := map[uint64]uint64{}
	for _, chunks := range c.deleted {
		err = cmp.Or(err, c.countReferences(chunks, released))
	}
	for number, gone := range released {
		switch count, unread := c.references(number); {
		case unread != nil:
			err = unread
		case count > gone:
			_ = c.batch.Set(key(countSpace, 0, number), durable.AppendNumbers(nil, count-gone), nil)
		default:
			_ = c.batch.Delete(key(countSpace, 0, number), nil)
			_ = c.batch.Delete(key(bodySpace, 0, number), nil)
			deleted = deleted.around(span{from: number, end: number + 1})
		}
	}
	if err != nil {
		c.options.Logger.Error("cannot free the space of messages that durables shared", "error", err)
	}
	return deleted
}

// references returns how many chunks refer to a body.
func (c *committer) references(body uint64) (uint64, error) {
	value, closer, err := c.db.Get(key(countSpace, 0, body))
	if err != nil {
		return 0, err
	}
	fields := durable.Fields{Rest: value}
	count := fields.Number()
	if fields.Failed || len(fields.Rest) > 0 {
		err = errDamaged
	}
	return count, errors.Join(err, closer.Close())
}

// around returns the least span that covers both. The zero span covers nothing.
func (s span) around(other span) span {
	switch {
	case s.end == 0:
		return other
	case other.end == 0:
		return s
	}
	return span{s.id, min(s.from, other.from), max(s.end, other.end)}
}

func (c *committer) countReferences(chunks span, counts map[uint64]uint64) (err error) {
	values, err := c.db.NewIter(&pebble.IterOptions{
		LowerBound: key(chunkSpace, chunks.id, chunks.from), UpperBound: key(chunkSpace, chunks.id, chunks.end),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, values.Close()) }()
	for values.First(); values.Valid(); values.Next() {
		// The length is known without fetching the messages of a chunk that has its own.
		if lazy := values.LazyValue(); lazy.Len() != chunkHeaderSize+sharedBodySize {
			continue
		}
		value, err := values.ValueAndErr()
		if err != nil {
			return err
		}
		if number, shared := sharedNumber(value[chunkHeaderSize:]); shared {
			counts[number]++
		}
	}
	return nil
}

// findLastBody returns the highest number that a shared body has, or zero.
func findLastBody(db *pebble.DB) (number uint64, err error) {
	counts, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{countSpace}, UpperBound: []byte{countSpace + 1}})
	if err != nil {
		return 0, err
	}
	if counts.Last() {
		_, number = splitKey(counts.Key())
	}
	return number, counts.Close()
}
