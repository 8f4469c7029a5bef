package check

import "github.com/pubsub/pubsub/internal/soak/history"

// confirmations: commands are answered in order, with Redis's names and counts.
func confirmations(a *analysis, r *Result) {
	for _, s := range a.streams {
		if r.Checked += s.answers; s.misstep != "" {
			r.violate("%s: %s", s, s.misstep)
		}
	}
}

// content: what arrives was published, on that channel, and matches what it came by.
func content(a *analysis, r *Result) {
	for _, s := range a.Sessions {
		for i := range s.Events {
			e := &s.Events[i]
			if !e.Carries() {
				continue
			}
			r.Checked++
			switch p := a.carried(e); {
			case p == nil || e.At < p.Start:
				r.violate("%s got a message on %q at %s that nobody had sent", s, e.Channel, e.At)
			case p.Refused():
				r.violate("%s got %s, which was refused with %s", s, describe(p), p.Refusal)
			case e.Channel != p.Channel || !a.route(s, e).matches(p.Channel):
				r.violate("%s got %s on %q, by %s", s, describe(p), e.Channel, a.route(s, e))
			}
		}
	}
}

// route returns the topic that a message came by.
func (a *analysis) route(s *history.Session, e *history.Event) topic {
	for _, d := range a.Durables {
		if d.Name == s.Durable {
			return topic{pattern: true, name: d.Pattern}
		}
	}
	return topicOf(e.Kind, e.Name)
}

// barrier: a subscription's messages lie between its two confirmations, and begin
// with the first publish after the first of them.
func barrier(a *analysis, r *Result) {
	for _, s := range a.streams {
		for _, e := range s.strays {
			r.violate("%s got publish %d by %q at %s, outside its confirmations", s, e.Publish, e.Name, e.At)
		}
	}
	for sub := range a.subscriptions {
		for id := range sub.copies {
			if p := a.Publishes[id]; !r.expect(!p.Acknowledged() || sub.touches(p)) {
				r.violate("%s got %s by %s, which it asked for at %s", sub.stream, describe(p), sub.topic, sub.asked)
			}
		}
	}
	a.findMissing(r, true)
}

// holes: a stream that heard of something later has missed no acknowledged publish.
func holes(a *analysis, r *Result) { a.findMissing(r, false) }

// findMissing reports what subscriptions were owed and did not get: either before
// the first message that each did get, or from then on.
func (a *analysis) findMissing(r *Result, atStart bool) {
	for sub := range a.subscriptions {
		if sub.stream.Group != "" {
			continue
		}
		first := history.Never
		for id := range sub.copies {
			first = min(first, a.Publishes[id].Start)
		}
		for p := range a.matching(sub.topic) {
			if p.Start < first == atStart && sub.covers(p) && sub.settled(p) && !r.expect(sub.copies[p.ID] > 0) {
				r.violate("%s missed %s by %s, confirmed at %s", sub.stream, describe(p), sub.topic, sub.confirmed)
			}
		}
	}
}

// order: a stream gets one publisher's messages in the order sent, whatever their
// channels, and a message before its pmessages.
func order(a *analysis, r *Result) {
	for _, s := range a.streams {
		previous := map[int]*history.Event{}
		for e, p := range a.messages(s.Session) {
			before := previous[p.Session]
			if previous[p.Session] = e; before == nil {
				continue
			}
			overtaken := before.Publish == p.ID && before.Kind == history.Pmessage && e.Kind == history.Message
			if !r.expect(before.Publish <= p.ID && !overtaken) {
				r.violate("%s got the %s of %s after the %s of publish %d", s, e.Kind, describe(p), before.Kind, before.Publish)
			}
		}
	}
}

// duplicates: a stream gets a message once by each topic.
func duplicates(a *analysis, r *Result) {
	type arrival struct {
		topic
		publish int
	}
	for _, s := range a.streams {
		seen := map[arrival]bool{}
		for e, p := range a.messages(s.Session) {
			key := arrival{topicOf(e.Kind, e.Name), p.ID}
			if !r.expect(!seen[key]) {
				r.violate("%s got %s again by %s at %s", s, describe(p), key.topic, e.At)
			}
			seen[key] = true
		}
	}
}
