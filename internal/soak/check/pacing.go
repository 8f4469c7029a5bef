package check

import (
	"slices"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// stallWait is how long the server waits for a reader that takes nothing.
const stallWait = 500 * time.Millisecond

// pacing: other clients' stalls do not spread. A publisher may be paced by readers that
// are slow, but not brought to a halt. A publish's wait counts until its own client, the
// server or the machine is harmed.
func pacing(a *analysis, r *Result) {
	progress := a.progress()
	for _, p := range a.Publishes {
		s := a.Sessions[p.Session]
		end := min(p.End, s.End)
		for _, f := range a.Faults {
			if f.Kind != history.Revoke && befalls(f, s) && p.Start <= f.End {
				end = min(end, f.Start)
			}
		}
		if end < p.Start {
			continue
		}
		if halt := longestGap(progress[p.Session], p.Start, end); !r.expect(halt <= stallWait+aftermath) {
			r.violate("the publisher of %s stood still for %s, though only other clients were harmed", describe(p), halt)
		}
	}
}

// progress returns, for each session, when its messages reached a subscriber, in order.
func (a *analysis) progress() [][]history.Time {
	times := make([][]history.Time, len(a.Sessions))
	for _, s := range a.streams {
		for e, p := range a.messages(s.Session) {
			times[p.Session] = append(times[p.Session], e.At)
		}
	}
	for _, session := range times {
		slices.Sort(session)
	}
	return times
}

// longestGap returns the longest stretch from start to end that has none of times.
func longestGap(times []history.Time, start, end history.Time) (longest time.Duration) {
	first, _ := slices.BinarySearch(times, start)
	last, _ := slices.BinarySearch(times, end)
	for _, t := range times[first:last] {
		longest, start = max(longest, t-start), t
	}
	return max(longest, end-start)
}
