package hub

import "time"

const (
	slotLength = 5 * time.Second
	// One more than fill a minute, since the current slot has only begun.
	slotCount = int64(time.Minute/slotLength) + 1
)

// A budget adds up the time in the last minute during which anyone was waiting.
// Waits that overlap count once.
type budget struct {
	slots   *[slotCount]time.Duration // nil until the first wait
	waiters int
	updated time.Duration
	charged time.Duration // when last, if ever
}

func (b *budget) addWaiters(now time.Duration, n int) {
	if b.slots == nil && n > 0 {
		b.slots = new([slotCount]time.Duration)
	}
	b.advance(now)
	b.waiters += n
}

// charge adds a wait that has just ended. It too counts once where it overlaps others.
func (b *budget) charge(now, waited time.Duration) {
	if b.charged != 0 {
		waited = max(0, min(waited, now-b.charged))
	}
	b.charged = max(b.charged, now, 1)
	b.addWaiters(now, 1)
	b.slots[int64(b.updated/slotLength)%slotCount] += waited
	b.waiters--
}

func (b *budget) spent(now time.Duration) (total time.Duration) {
	if b.slots == nil {
		return 0
	}
	b.advance(now)
	for _, waited := range b.slots {
		total += waited
	}
	return total
}

func (b *budget) advance(now time.Duration) {
	if b.slots == nil || now <= b.updated {
		return
	}
	current := int64(now / slotLength)
	for slot := max(int64(b.updated/slotLength), current-slotCount) + 1; slot <= current; slot++ {
		b.slots[slot%slotCount] = 0
	}
	if b.waiters > 0 {
		b.slots[current%slotCount] += now - b.updated
	}
	b.updated = now
}
