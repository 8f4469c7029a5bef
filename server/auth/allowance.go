package auth

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// An allowance is a token bucket that can grant part of a request.
type allowance struct {
	perSecond, burst int

	mu      sync.Mutex // makes one step of looking at the limiter and taking from it
	limiter *rate.Limiter
}

func newAllowance(perSecond, burst int) *allowance {
	return &allowance{perSecond: perSecond, burst: burst, limiter: rate.NewLimiter(rate.Limit(perSecond), burst)}
}

func (a *allowance) take(n int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	n = min(n, int(a.limiter.TokensAt(now)))
	if n <= 0 || !a.limiter.AllowN(now, n) {
		return 0
	}
	return n
}

func (a *allowance) sameLimit(b *allowance) bool {
	return a != nil && b != nil && a.perSecond == b.perSecond && a.burst == b.burst
}

func (a *allowance) String() string {
	return fmt.Sprintf("%d messages a second, in bursts of up to %d", a.perSecond, a.burst)
}
