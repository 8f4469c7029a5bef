package hub

import (
	"sync"
	"sync/atomic"
)

// An admission bounds the bytes that are being delivered at one time. Publishers
// look for a laggard first and deliver afterwards, so without it a crowd could all
// find room in one mailbox and together overflow it.
//
// Runs that fit within the limit go side by side, and the others one at a time.
type admission struct {
	limit    int64
	inFlight atomic.Int64
	surplus  sync.Mutex
}

// enter returns what to pass to leave.
func (a *admission) enter(size int) (counted int64) {
	if counted = int64(size); a.inFlight.Add(counted) <= a.limit {
		return counted
	}
	a.inFlight.Add(-counted)
	a.surplus.Lock()
	return 0
}

func (a *admission) leave(counted int64) {
	if counted == 0 {
		a.surplus.Unlock()
		return
	}
	a.inFlight.Add(-counted)
}
