package check

import (
	"slices"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// aftermath is how long a running process may take to notice something: a client, the
// end of its stream; a server, a hang-up.
const aftermath = 2 * time.Second

// delays are the faults that keep news from a client or from its node.
var delays = []history.FaultKind{history.Stall, history.Blackhole, history.FreezeReader, history.FreezeNode, history.Pause}

func befalls(f *history.Fault, s *history.Session) bool {
	switch f.Kind {
	case history.Terminate, history.Kill, history.FreezeNode:
		return f.Node == s.Node
	case history.Revoke:
		return s.Guest
	default:
		return f.Client == "" || f.Client == s.Client
	}
}

// after returns when news from time t has surely passed between a session's two ends.
func (a *analysis) after(s *history.Session, t history.Time) history.Time {
	for {
		i := slices.IndexFunc(a.Faults, func(f *history.Fault) bool {
			return slices.Contains(delays, f.Kind) && befalls(f, s) && f.Start <= t+aftermath && t < f.End
		})
		if i < 0 {
			return t + aftermath
		}
		t = a.Faults[i].End
	}
}

// noticed returns when no node counts a session's subscriptions any more.
func (a *analysis) noticed(s *history.Session) history.Time { return a.after(s, s.End) }

// explains reports whether a fault of one of the kinds can be what ended a session.
func (a *analysis) explains(s *history.Session, kinds ...history.FaultKind) bool {
	// A subscriber with a backlog learns of its end late: all it knows is that the
	// server ended it after its horizon.
	ended := s.End
	if i := slices.IndexFunc(a.streams, func(other *stream) bool { return other.Session == s }); i >= 0 {
		ended = min(ended, a.streams[i].horizon)
	}
	return slices.ContainsFunc(a.Faults, func(f *history.Fault) bool {
		return slices.Contains(kinds, f.Kind) && befalls(f, s) &&
			f.Start <= s.End && s.Start <= f.End && ended <= a.after(s, f.End)
	})
}

// endings: a session that the client did not end has a reason that is true, unless a
// fault left the server no way to give one.
func endings(a *analysis, r *Result) {
	for _, s := range a.Sessions {
		if !r.expect(a.justified(s)) {
			r.violate("%s ended at %s, %s (%s), and no fault explains it", s, s.End, s.Ending, s.Detail)
		}
	}
}

func (a *analysis) justified(s *history.Session) bool {
	switch s.Ending {
	case history.Closed, history.Detached:
		return true
	case history.SlowConsumer:
		return true // the healthy checker judges it
	case history.Unavailable:
		return a.Nodes > 1 || len(s.Commands) == 0 && s.Durable == "" && a.explains(s, history.Terminate) // a publisher
	case history.ShuttingDown:
		return a.explains(s, history.Terminate)
	case history.Denied:
		return a.explains(s, history.Revoke)
	case history.Replaced:
		return a.overtaken(s)
	case history.Broken:
		// A server that is stopping owes a reason to each open stream that will take it.
		return a.explains(s, history.Cut, history.Blackhole, history.Kill) ||
			a.explains(s, history.Terminate) && (!s.Open || a.explains(s, delays...))
	default:
		return false
	}
}

// overtaken reports whether an earlier attach of the same consumer, which got no
// answer, may have arrived after this one.
func (a *analysis) overtaken(s *history.Session) bool {
	return slices.ContainsFunc(a.Sessions[:s.ID], func(earlier *history.Session) bool {
		return earlier.Client == s.Client && !earlier.Open && (a.Nodes > 1 || s.Start <= a.noticed(earlier))
	})
}

// healthy: a subscriber is cut as slow only if it was kept from reading, and only
// with a buffer's worth of messages outstanding.
func healthy(a *analysis, r *Result) {
	for _, s := range a.streams {
		if r.expect(s.Ending != history.SlowConsumer) {
			continue
		}
		if !a.explains(s.Session, delays...) {
			r.violate("%s was cut as slow at %s, though nothing kept it from reading", s, s.End)
		} else if outstanding := a.outstanding(s); outstanding < a.BufferBytes {
			r.violate("%s was cut as slow at %s, with at most %d bytes outstanding", s, s.End, outstanding)
		}
	}
}

// outstanding returns the most bytes that can have been queued for a stream and not read.
func (a *analysis) outstanding(s *stream) (bytes int) {
	const framing = 128 // a generous allowance for each event
	for _, sub := range s.subscriptions {
		for _, p := range a.Publishes {
			if p.Start < s.End && !p.Refused() && sub.touches(p) && !sub.settled(p) && sub.copies[p.ID] == 0 && sub.matches(p.Channel) {
				bytes += p.Size + framing
			}
		}
	}
	return bytes
}

// servers: through every fault, no server crashed, panicked, or failed to stop, start
// or drain.
func servers(a *analysis, r *Result) {
	r.Checked, r.Violations = a.Injected(), a.Incidents
}
