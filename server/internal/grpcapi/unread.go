package grpcapi

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pubsub/pubsub/internal/wire"
)

const (
	// unreadShare of the limit on all buffers may be held, on top of them, for clients
	// that do not read; but at least minUnreadBytes.
	unreadShare    = 4
	minUnreadBytes = 64 << 20
	// largeAnswerBytes is the size from which an answer outweighs its stream, which the
	// limit on streams already bounds.
	largeAnswerBytes = 4 << 10
	// blockedAfter is how long a send may take before its stream counts as unread.
	blockedAfter = 100 * time.Millisecond
)

// An unread bounds the memory that no subscriber's buffer accounts for, and that only
// a client can free, by reading: the last bytes of ended streams, answers to unary
// calls, and the requests behind a publisher's receipts. Past the limit it closes the
// connections that hold the most, since nothing less makes the transport let go.
type unread struct {
	limit int64

	mu       sync.Mutex
	streams  map[*atomic.Int64]*connection // by the bytes that each holds
	estimate int64                         // of their sum, not counting what has been read since
	sweeping bool
}

// track counts what a stream holds, until that is zero or the connection has closed.
func (u *unread) track(c *connection, held *atomic.Int64) {
	size := held.Load()
	if size == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.streams == nil {
		u.streams = map[*atomic.Int64]*connection{}
	}
	u.streams[held] = c
	if u.estimate += size + streamOverheadBytes; u.estimate > u.limit {
		u.sweep()
	}
	u.sweepLater(c.server)
}

// sweepLater keeps streams that have been read from being remembered for good.
func (u *unread) sweepLater(s *Server) {
	if u.sweeping || len(u.streams) == 0 || s.broker.Context().Err() != nil {
		return
	}
	u.sweeping = true
	time.AfterFunc(abandonAfter, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.sweeping = false
		u.sweep()
		u.sweepLater(s)
	})
}

func (u *unread) sweep() {
	totals := map[*connection]int64{}
	u.estimate = 0
	for held, c := range u.streams {
		size := held.Load()
		if size == 0 || c.closed() {
			delete(u.streams, held)
			continue
		}
		totals[c] += size + streamOverheadBytes
		u.estimate += size + streamOverheadBytes
	}
	if u.estimate <= u.limit {
		return
	}
	for _, c := range slices.SortedFunc(maps.Keys(totals), func(a, b *connection) int { return cmp.Compare(totals[b], totals[a]) }) {
		// At shutdown, readers have the whole of the grace period.
		if u.estimate <= u.limit || c.server.broker.Context().Err() != nil {
			return
		}
		u.estimate -= totals[c]
		c.drop("closed a connection that left the most unread when all together passed the limit", "bytes", totals[c], "limit", u.limit)
	}
}

// answer returns what to send for the response to a unary call.
func (c *connection) answer(response proto.Message) (any, error) {
	size := proto.Size(response)
	if size < largeAnswerBytes {
		return response, nil
	}
	encoded, err := proto.Marshal(response)
	if err != nil {
		return nil, err
	}
	held := new(atomic.Int64)
	held.Store(int64(size))
	c.server.unread.track(c, held)
	return wire.Encoded{Bytes: encoded, Sent: func() { held.Store(0) }}, nil
}

// A sendWatch counts a stream as unread while a send on it is blocked.
type sendWatch struct {
	held  atomic.Int64
	timer *time.Timer
}

func (c *connection) newSendWatch() *sendWatch {
	w := &sendWatch{}
	w.timer = time.AfterFunc(blockedAfter, func() { c.server.unread.track(c, &w.held) })
	w.timer.Stop()
	return w
}

// during runs a send that keeps size bytes from being freed.
func (w *sendWatch) during(size int, send func() error) error {
	w.held.Store(int64(size))
	defer w.held.Store(0)
	w.timer.Reset(blockedAfter)
	defer w.timer.Stop()
	return send()
}
