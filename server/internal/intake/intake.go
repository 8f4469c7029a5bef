// Package intake bounds the memory of requests that have arrived, whole or in part, and
// have yet to be handled.
//
// Past the limit, connections stop reading, which costs a client only time. Waiting
// alone would never end if all that is held were half-sent, so they take turns to read
// on. Where that does not help either, those that hold the most are evicted.
package intake

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Allowance is what a connection holds without being counted or made to wait. It
	// keeps small requests flowing whatever others do, and off the shared counter.
	Allowance = 32 << 10
	// turnLength is how long a connection that reads on keeps the next from doing so.
	turnLength = 100 * time.Millisecond
)

// A Budget is shared by all connections.
type Budget struct {
	limit    int64
	patience time.Duration
	total    atomic.Int64
	turn     chan struct{} // full while it is taken

	mu       sync.Mutex
	accounts map[*Account]struct{} // that have ever passed the allowance
	room     chan struct{}         // nil within the limit, and closed on the way back
	overdue  *time.Timer
}

// New returns a budget that evicts once the total is twice limit, or has stayed
// above limit for patience.
func New(limit int64, patience time.Duration) *Budget {
	return &Budget{limit: limit, patience: patience, turn: make(chan struct{}, 1), accounts: map[*Account]struct{}{}}
}

func (b *Budget) add(bytes int64) {
	total := b.total.Add(bytes)
	if total > b.limit != (total-bytes > b.limit) {
		b.crossed()
	}
	if bytes > 0 && total > 2*b.limit {
		b.evictDownTo(2 * b.limit)
	}
}

// crossed looks at the total afresh, since its callers may come out of order.
func (b *Budget) crossed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch over := b.total.Load() > b.limit; {
	case over && b.room == nil:
		b.room = make(chan struct{})
		b.overdue = time.AfterFunc(b.patience, b.expire)
	case !over && b.room != nil:
		close(b.room)
		b.room = nil
		b.overdue.Stop()
	}
}

// expire runs again later if the total was back past the limit before crossed could see it below.
func (b *Budget) expire() {
	b.evictDownTo(b.limit)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.room != nil {
		b.overdue.Reset(b.patience)
	}
}

// evictDownTo keeps a sum of its own. The total lags behind an account that another
// goroutine is closing, and would have the rest evicted in its place.
func (b *Budget) evictDownTo(target int64) {
	var sum int64
	b.mu.Lock()
	held := make(map[*Account]int64, len(b.accounts))
	for a := range b.accounts {
		held[a] = a.held.Load()
		sum += excess(held[a])
	}
	b.mu.Unlock()
	for _, a := range slices.SortedFunc(maps.Keys(held), func(x, y *Account) int { return cmp.Compare(held[y], held[x]) }) {
		if sum <= target {
			return
		}
		sum -= excess(held[a])
		if a.close() {
			a.evict(held[a], b.limit)
		}
	}
}

// An Account is what one connection holds. It is safe for concurrent use.
type Account struct {
	budget *Budget
	evict  func(held, limit int64)
	held   atomic.Int64 // far below zero once closed
	listed atomic.Bool
	closed chan struct{}

	excused atomic.Bool            // it may read past the limit
	endTurn atomic.Pointer[func()] // lets the next connection do so, ahead of time
}

// Open returns an account, which must be closed if it has been added to. Any goroutine
// may call evict, once, to have the connection ended; it must not wait for that.
func (b *Budget) Open(evict func(held, limit int64)) *Account {
	return &Account{budget: b, evict: evict, closed: make(chan struct{})}
}

// Add counts bytes that have arrived, or, if negative, that have been handled.
func (a *Account) Add(bytes int64) {
	held := a.held.Add(bytes)
	if counted := excess(held) - excess(held-bytes); counted != 0 {
		a.list()
		a.budget.add(counted)
	}
	if bytes < 0 {
		a.yield()
	}
}

func excess(held int64) int64 { return max(held-Allowance, 0) }

func (a *Account) list() {
	if a.listed.Load() {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.listed.Store(true); a.held.Load() >= 0 {
		a.budget.accounts[a] = struct{}{}
	}
}

func (a *Account) yield() {
	if end := a.endTurn.Load(); end != nil && a.endTurn.CompareAndSwap(end, nil) {
		a.excused.Store(false)
		(*end)()
	}
}

// Completed says that a request is whole, so that the connection can afford to wait.
func (a *Account) Completed() { a.excused.Store(false) }

// Crowded reports whether all connections together are past the limit. A read should
// then take in no more than the allowance.
func (a *Account) Crowded() bool { return a.budget.total.Load() > a.budget.limit }

// Wait returns when the connection may read more, or the account is closed. One that
// has had its turn reads on until a request of its own is whole, or handled.
func (a *Account) Wait() {
	b := a.budget
	for a.held.Load() > Allowance && a.Crowded() && !a.excused.Load() {
		b.mu.Lock()
		room := b.room
		b.mu.Unlock()
		if room == nil {
			b.crossed()
			continue
		}
		select {
		case <-room:
		case <-a.closed:
		case b.turn <- struct{}{}:
			end := sync.OnceFunc(func() { <-b.turn })
			time.AfterFunc(turnLength, end)
			a.excused.Store(true)
			a.endTurn.Store(&end)
			return
		}
	}
}

// Close forgets what the account holds, and whatever is added later.
func (a *Account) Close() { a.close() }

func (a *Account) close() (first bool) {
	const closed = math.MinInt64 / 2
	held := a.held.Swap(closed)
	if held < closed/2 {
		return false
	}
	close(a.closed)
	a.budget.mu.Lock()
	delete(a.budget.accounts, a)
	a.budget.mu.Unlock()
	a.budget.add(-excess(held))
	a.yield()
	return true
}
