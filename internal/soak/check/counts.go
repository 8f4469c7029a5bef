package check

import (
	"slices"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// A receiver is what a publish counts once: a subscription, or all of a group's
// subscriptions to one topic.
type receiver struct {
	topic
	group   string
	members []*subscription
}

func (a *analysis) receivers() (all []*receiver) {
	for sub := range a.subscriptions {
		group := sub.stream.Group
		i := slices.IndexFunc(all, func(r *receiver) bool { return group != "" && r.group == group && r.topic == sub.topic })
		if i < 0 {
			i, all = len(all), append(all, &receiver{topic: sub.topic, group: group})
		}
		all[i].members = append(all[i].members, sub)
	}
	return all
}

// A share is what became of one acknowledged publish at one receiver.
type share struct {
	got bool
	// counted: it got a copy that the acknowledgement must have known of.
	counted bool
	// owed: a member was subscribed throughout, and outlived the publish.
	owed bool
	// uncertain: a copy may have been queued for a member that ended before reading it.
	uncertain bool
}

func (a *analysis) share(r *receiver, p *history.Publish) (s share) {
	for _, m := range r.members {
		if !m.touches(p) {
			continue
		}
		// In a cluster, a node can deliver a message and be lost before it reports that.
		outlived := a.Nodes == 1 || p.End < m.stream.horizon
		got := m.copies[p.ID] > 0
		s.got = s.got || got
		s.counted = s.counted || got && outlived
		s.owed = s.owed || m.covers(p) && m.settled(p)
		s.uncertain = s.uncertain || !m.settled(p)
	}
	return s
}

// counts: a publish reports as many receivers as got it, give or take those that
// ended too soon to tell.
func counts(a *analysis, r *Result) {
	least, most := make([]int, len(a.Publishes)), make([]int, len(a.Publishes))
	for _, receiver := range a.receivers() {
		for p := range a.matching(receiver.topic) {
			s := a.share(receiver, p)
			if s.counted || s.owed && !s.got && a.Nodes == 1 {
				least[p.ID]++
			}
			if s.got || s.uncertain || s.owed {
				most[p.ID]++
			}
		}
	}
	for _, p := range a.Publishes {
		if p.Acknowledged() && !r.expect(least[p.ID] <= p.Receivers && p.Receivers <= most[p.ID]) {
			r.violate("%s counted %d receivers, where the history allows %d to %d", describe(p), p.Receivers, least[p.ID], most[p.ID])
		}
	}
}

// groups: a group never gets two copies, and gets one unless a member took it away.
func groups(a *analysis, r *Result) {
	for _, receiver := range a.receivers() {
		if receiver.group == "" {
			continue
		}
		takers := map[int]*stream{}
		for _, m := range receiver.members {
			for id := range m.copies {
				if other := takers[id]; !r.expect(other == nil) {
					r.violate("%s and %s of group %q both got %s by %s", other, m.stream, receiver.group, describe(a.Publishes[id]), m.topic)
				}
				takers[id] = m.stream
			}
		}
		for p := range a.matching(receiver.topic) {
			if s := a.share(receiver, p); s.owed && !s.uncertain && !r.expect(s.got) {
				r.violate("no member of group %q got %s by %s", receiver.group, describe(p), receiver.topic)
			}
		}
	}
}
