// Package check holds a history against the server's promises.
//
// A checker reports only what no timing could explain. It reasons from the order of
// requests and answers, and assumes one thing about speed: how long a running process
// may take to notice something.
package check

import (
	"fmt"
	"path"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// A Result is what one checker found.
type Result struct {
	Checker string
	// Checked counts the cases in which it could have found a violation.
	Checked    int
	Violations []string
}

// expect counts a case, and returns whether it holds.
func (r *Result) expect(holds bool) bool {
	r.Checked++
	return holds
}

func (r *Result) violate(format string, args ...any) {
	r.Violations = append(r.Violations, fmt.Sprintf(format, args...))
}

var checkers = []struct {
	name  string
	check func(*analysis, *Result)
	// least is the fewest cases that make a round worth believing.
	least int
}{
	{"confirmations", confirmations, 50},
	{"content", content, 200},
	{"barrier", barrier, 200},
	{"order", order, 200},
	{"duplicates", duplicates, 200},
	{"holes", holes, 200},
	{"endings", endings, 10},
	{"counts", counts, 100},
	{"groups", groups, 10},
	{"healthy", healthy, 5},
	{"pacing", pacing, 100},
	{"durables", durables, 10},
	{"isolation", isolation, 100},
	{"rights", rights, 1},
	{"servers", servers, 1},
}

// All runs every checker. The last result, "coverage", has a violation for each
// checker that the history gave too little to do.
func All(h *history.History) []Result {
	a := analyse(h)
	var results []Result
	coverage := Result{Checker: "coverage"}
	for _, c := range checkers {
		if c.name == "pacing" && h.Nodes > 1 {
			continue // an election may delay any publish, long after the fault that caused it
		}
		r := Result{Checker: c.name}
		c.check(a, &r)
		if !coverage.expect(r.Checked >= c.least) {
			coverage.violate("%s had %d cases to check, and needs %d", c.name, r.Checked, c.least)
		}
		results = append(results, r)
	}
	return append(results, coverage)
}

// An analysis is a history with what several checkers derive from it.
type analysis struct {
	*history.History
	streams []*stream
	// acknowledged has each channel's acknowledged publishes.
	acknowledged map[string][]*history.Publish
}

func analyse(h *history.History) *analysis {
	a := &analysis{History: h, acknowledged: map[string][]*history.Publish{}}
	for _, p := range h.Publishes {
		if p.Acknowledged() {
			a.acknowledged[p.Channel] = append(a.acknowledged[p.Channel], p)
		}
	}
	for _, s := range h.Sessions {
		if s.Durable == "" && len(s.Commands)+len(s.Events) > 0 {
			a.streams = append(a.streams, a.replay(s))
		}
	}
	return a
}

// carried returns the publish that an event holds, or nil.
func (a *analysis) carried(e *history.Event) *history.Publish {
	if !e.Carries() || e.Publish < 0 || e.Publish >= len(a.Publishes) {
		return nil
	}
	return a.Publishes[e.Publish]
}

// messages yields the events of a session that hold a known publish.
func (a *analysis) messages(s *history.Session) func(func(*history.Event, *history.Publish) bool) {
	return func(yield func(*history.Event, *history.Publish) bool) {
		for i := range s.Events {
			if p := a.carried(&s.Events[i]); p != nil && !yield(&s.Events[i], p) {
				return
			}
		}
	}
}

// A topic is a channel or a pattern.
type topic struct {
	pattern bool
	name    string
}

func (t topic) String() string { return fmt.Sprintf("%q", t.name) }

// matches is independent of the server's matcher. The soak keeps to the globs on
// which package path and Redis agree.
func (t topic) matches(channel string) bool {
	if !t.pattern {
		return t.name == channel
	}
	matched, _ := path.Match(t.name, channel)
	return matched
}

// matching yields the acknowledged publishes that match a topic.
func (a *analysis) matching(t topic) func(func(*history.Publish) bool) {
	return func(yield func(*history.Publish) bool) {
		for channel, publishes := range a.acknowledged {
			if !t.matches(channel) {
				continue
			}
			for _, p := range publishes {
				if !yield(p) {
					return
				}
			}
		}
	}
}

func describe(p *history.Publish) string {
	end := "no answer"
	if p.End != history.Never {
		end = p.End.String()
	}
	return fmt.Sprintf("publish %d (%q, session %d, %s to %s)", p.ID, p.Channel, p.Session, p.Start, end)
}
