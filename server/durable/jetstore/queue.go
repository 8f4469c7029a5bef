package jetstore

import (
	"cmp"
	"slices"
	"time"

	"github.com/pubsub/pubsub/server/durable"
)

// chunkMessages is the most messages in a chunk, and part of the format.
const chunkMessages = 4096

// A chunk is what a node remembers of a record of messages.
type chunk struct {
	sequence, parts uint64
	stored          int64  // when, in Unix nanoseconds
	content         amount // of this chunk
	before          amount // of the queue's earlier chunks that this node has seen
}

// searchChunks returns the index of the first chunk at or after sequence.
func searchChunks(chunks []chunk, sequence uint64) int {
	i, _ := slices.BinarySearchFunc(chunks, sequence, func(c chunk, sequence uint64) int {
		return cmp.Compare(c.sequence, sequence)
	})
	return i
}

// unreadAmount sums the messages from the cursor on. The chunks start there.
func unreadAmount(chunks []chunk, from cursor) amount {
	if len(chunks) == 0 {
		return amount{}
	}
	first, last := chunks[0], chunks[len(chunks)-1]
	sum := last.before.plus(last.content).minus(first.before)
	if first.sequence == from.chunk {
		sum = sum.minus(from.taken)
	}
	return sum
}

// A view is one queue as of some point in the stream. Nothing that it points to
// is ever overwritten, so a copy needs no lock.
type view struct {
	settings  *durable.Settings // nil until they are seen, and once the durable is deleted
	limit     int64
	head      *head
	revision  uint64  // the sequence of head
	delivered amount  // head.delivered
	begun     []chunk // those before the cursor that have a pending message
	unread    []chunk // those from the cursor on
}

func (v *view) backlog() amount {
	return v.delivered.plus(unreadAmount(v.unread, v.head.cursor))
}

func (v *view) status() durable.Status {
	backlog := v.backlog()
	return durable.Status{
		Settings: *v.settings, Backlog: backlog.messages, BacklogBytes: backlog.bytes, LimitBytes: v.limit,
		Consumers: len(v.head.members), DeadLetterOf: durable.DeadLetterOf(v.settings.Name),
	}
}

// oldest returns the first chunk that is still needed.
func (v *view) oldest() (c chunk, ok bool) {
	for _, chunks := range [...][]chunk{v.begun, v.unread} {
		if len(chunks) > 0 {
			return chunks[0], true
		}
	}
	return chunk{}, false
}

// A queue is one durable on this node. The store's mutex guards all of it but
// key, store and reader.
type queue struct {
	key   string
	store *Store
	view

	reserved int64   // the size of this node's messages that are on their way
	filling  *parcel // its last in the open group
	warned   bool    // that it is nearly full
	spent    []chunk // no longer needed, and this node's to remove

	consumers []*consumer // on this node
	changes   []*change   // for the next round
	answers   int         // the sequences in changes
	working   bool        // a goroutine is playing rounds
	again     bool        // and must play another
	knocked   bool        // another node is waiting for its turn
	moved     chan struct{}
	timer     *time.Timer
	reader    reader // belongs to the working goroutine
}

// queue returns the queue with that key, whose records can precede its settings.
func (s *Store) queue(key string) *queue {
	q := s.queues[key]
	if q == nil {
		q = &queue{key: key, store: s, view: view{head: new(head)}, moved: make(chan struct{}, 1)}
		s.queues[key] = q
	}
	return q
}

func (q *queue) addChunk(c chunk) {
	if len(q.unread) > 0 {
		last := q.unread[len(q.unread)-1]
		c.before = last.before.plus(last.content)
	}
	q.unread = append(q.unread, c)
	q.wake()
}

// setHead moves the queue on to a head that the given node wrote.
func (q *queue) setHead(h *head, revision, node uint64) {
	if revision <= q.revision {
		return
	}
	q.head, q.revision, q.delivered = h, revision, h.delivered()
	passed := searchChunks(q.unread, h.cursor.chunk)
	var begun []chunk
	for _, c := range slices.Concat(q.begun, q.unread[:passed]) {
		if i := h.search(c.sequence * chunkMessages); i < len(h.pending) && h.pending[i].sequence/chunkMessages == c.sequence {
			begun = append(begun, c)
		} else if node == q.store.node || !q.store.loaded {
			// A node that is starting clears up after any that stopped too soon.
			q.spent = append(q.spent, c)
		}
	}
	if q.begun, q.unread = begun, q.unread[passed:]; len(q.unread) == 0 {
		q.unread = nil
	}
	q.endAbsent()
	signal(q.moved)
	q.wake()
}

// endAbsent ends the consumers that have been taken out of the head.
func (q *queue) endAbsent() {
	for _, c := range slices.Clone(q.consumers) {
		switch {
		case q.head.member(c.id) != nil:
			c.attached = true
		case !c.attached:
		case slices.Contains(q.head.replaced, c.id) || q.head.named(c.nameHash) != nil:
			c.end(durable.Replaced(c.durable, c.name))
		default:
			c.end(durable.Errorf(durable.ErrUnavailable, c.durable, "gave up on this consumer while its node was out of touch"))
		}
	}
}

// wake has a round played if a consumer on this node may gain by it.
func (q *queue) wake() {
	if len(q.consumers) > 0 {
		q.kick()
	}
}

// dismiss ends this node's consumers. The next round takes them out of the head.
func (q *queue) dismiss(err error) {
	for _, c := range slices.Clone(q.consumers) {
		c.end(err)
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
