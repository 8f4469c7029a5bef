package pebblestore

import (
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

// A page is a run of one queue's messages, read from disk. Stored messages never
// change, so a page does not go stale.
type page struct {
	queue    *queue
	first    uint64    // the sequence of messages[0]
	stored   time.Time // when messages[0] was stored
	messages []storedMessage
	data     []byte             // what they point into
	items    []durable.Delivery // room for a consumer's result
}

type storedMessage struct {
	hub.Message
	size  int
	chunk uint64
}

var pages = sync.Pool{New: func() any { return new(page) }}

func (p *page) recycle() {
	p.queue = nil
	pages.Put(p)
}

// find returns q's message with that sequence, or nil if the page lacks it.
func (p *page) find(q *queue, sequence uint64) *storedMessage {
	if i := sequence - p.first; p.queue == q && i < uint64(len(p.messages)) {
		return &p.messages[i]
	}
	return nil
}

// load fills p with up to count synced messages of q, starting from the given
// one. It releases the mutex meanwhile, so the caller must look again at what it
// needs: the message is missing from p if it has since left the queue.
func (s *Store) load(p *page, q *queue, from uint64, count int) error {
	end := min(q.synced, from+uint64(count))
	s.readers.Add(1)
	s.mu.Unlock()
	err := p.read(s.db, q, from, end)
	s.readers.Done()
	s.mu.Lock()
	if err == nil && p.find(q, from) == nil && q.has(from) {
		err = errDamaged
	}
	if err != nil {
		p.queue = nil
		s.options.Logger.Error("cannot read a durable", "durable", q.settings.Name, "sequence", from, "error", err)
		return durable.Errorf(durable.ErrUnavailable, q.settings.Name, "cannot read message %d: %v", from, err)
	}
	return nil
}

// read takes whole chunks, from the one with message from, until it has reached
// end, a gap, or the size of a response.
func (p *page) read(db *pebble.DB, q *queue, from, end uint64) (err error) {
	p.queue, p.messages, p.data = q, p.messages[:0], p.data[:0]
	// A chunk and its shared body may be deleted between the reads of the two.
	snapshot := db.NewSnapshot()
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	chunks, err := snapshot.NewIter(&pebble.IterOptions{LowerBound: key(chunkSpace, q.id, from), UpperBound: key(chunkSpace, q.id+1, 0)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, chunks.Close()) }()
	for more := chunks.First(); more; more = chunks.Next() {
		_, last := splitKey(chunks.Key())
		value, err := chunks.ValueAndErr()
		if err != nil {
			return err
		}
		if added, err := p.add(last, value, snapshot); !added || last+1 >= end || len(p.data) >= durable.ResponseBytes {
			return err
		}
	}
	return nil
}

// add copies and unpacks a chunk, unless it does not follow on from the page.
func (p *page) add(last uint64, value []byte, bodies pebble.Reader) (added bool, err error) {
	stored, count, body, ok := cutChunkHeader(value)
	if !ok || count > last {
		return false, errDamaged
	}
	if first := last - count + 1; len(p.messages) == 0 {
		p.first, p.stored = first, stored
	} else if first != p.first+uint64(len(p.messages)) {
		return false, nil
	}
	start := len(p.data)
	if p.data, err = expandBody(p.data, body, bodies); err != nil {
		return false, err
	}
	packed := p.data[start:]
	for range count {
		var m hub.Message
		if m, packed, err = hub.CutMessage(packed); err != nil {
			return false, errDamaged
		}
		p.messages = append(p.messages, storedMessage{Message: m, size: m.Size(), chunk: last})
	}
	return true, nil
}
