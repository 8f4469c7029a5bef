package hub

import "iter"

// Names yields each channel, or each pattern, that has a subscriber, with the
// number of its subscribers, in no order. No lock is held in the loop's body.
func (h *Hub) Names(kind Kind) iter.Seq2[string, int] {
	type entry struct {
		name        string
		subscribers int
	}
	return func(yield func(string, int) bool) {
		var entries []entry
		flush := func() bool {
			for _, e := range entries {
				if !yield(e.name, e.subscribers) {
					return false
				}
			}
			entries = entries[:0]
			return true
		}
		if kind == Pattern {
			h.patternsMu.RLock()
			for _, a := range h.patterns.All() {
				entries = append(entries, entry{a.name, int(a.size)})
			}
			h.patternsMu.RUnlock()
			flush()
			return
		}
		for i := range h.stripes {
			stripe := &h.stripes[i]
			stripe.mu.RLock()
			for name, a := range stripe.channels.All() {
				entries = append(entries, entry{name, int(a.size)})
			}
			stripe.mu.RUnlock()
			if !flush() {
				return
			}
		}
	}
}

// CountSubscribers counts the subscribers of a channel, patterns left aside.
func (h *Hub) CountSubscribers(channel string) int {
	stripe := h.stripe(channel)
	stripe.mu.RLock()
	defer stripe.mu.RUnlock()
	if a, found := stripe.channels.Get(channel); found {
		return int(a.size)
	}
	return 0
}

// CountPatterns counts the distinct patterns that have a subscriber.
func (h *Hub) CountPatterns() int { return int(h.patternCount.Load()) }
