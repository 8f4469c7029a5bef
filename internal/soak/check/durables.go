package check

import "github.com/pubsub/pubsub/internal/soak/history"

// A queue is what the consumers of one durable saw of it.
type queue struct {
	publishes map[uint64]*history.Publish // by sequence
	sequences map[int]uint64              // the lowest of each publish
	acked     map[int]bool                // by publish
	// removed is when a detach made the ack of a sequence permanent.
	removed map[uint64]history.Time
}

// durables: each acknowledged publish is stored in every durable that matches, in its
// publisher's order, and comes back until a consumer acknowledges it. A round ends
// by draining the durables, so what was not handled by then is lost.
func durables(a *analysis, r *Result) {
	stored := make([]int, len(a.Publishes))
	for _, d := range a.Durables {
		q := a.readQueue(d.Name, r)
		for p := range a.matching(topic{pattern: true, name: d.Pattern}) {
			if stored[p.ID]++; !r.expect(q.acked[p.ID]) {
				r.violate("durable %q lost %s before any consumer acknowledged it", d.Name, describe(p))
			}
		}
		previous := map[int]uint64{} // by publisher
		for _, p := range a.Publishes {
			if sequence, ok := q.sequences[p.ID]; ok && p.Acknowledged() {
				if sequence < previous[p.Session] {
					r.violate("durable %q has %s at sequence %d, before an earlier one at %d", d.Name, describe(p), sequence, previous[p.Session])
				}
				previous[p.Session] = sequence
			}
		}
	}
	for _, p := range a.Publishes {
		if p.Acknowledged() && p.Stored >= 0 && p.Stored != stored[p.ID] {
			r.violate("%s was stored in %d durables, where %d match", describe(p), p.Stored, stored[p.ID])
		}
	}
}

func (a *analysis) readQueue(durable string, r *Result) queue {
	q := queue{map[uint64]*history.Publish{}, map[int]uint64{}, map[int]bool{}, map[uint64]history.Time{}}
	for _, s := range a.Sessions { // in order of their start
		if s.Durable != durable {
			continue
		}
		for e, p := range a.messages(s) {
			if other := q.publishes[e.Sequence]; other != nil && other != p {
				r.violate("durable %q gave sequence %d to both publish %d and %s", durable, e.Sequence, other.ID, describe(p))
			}
			if at, ok := q.removed[e.Sequence]; ok && at < s.Start {
				r.violate("%s got sequence %d, whose ack a detach had made permanent at %s", s, e.Sequence, at)
			}
			q.publishes[e.Sequence] = p
			if lowest, ok := q.sequences[p.ID]; !ok || e.Sequence < lowest {
				q.sequences[p.ID] = e.Sequence
			}
			q.acked[p.ID] = q.acked[p.ID] || e.Acked
			if e.Acked && s.Ending == history.Detached {
				q.removed[e.Sequence] = s.End
			}
		}
	}
	return q
}
