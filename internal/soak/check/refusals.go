package check

import (
	"slices"

	"github.com/pubsub/pubsub/internal/soak/history"
)

func blamesRequest(reason history.Reason) bool {
	return reason == history.Invalid || reason == history.TooLarge
}

// isolation: a bad message or name is refused, and nothing else is. That its stream
// carries on is for the endings checker.
func isolation(a *analysis, r *Result) {
	for _, p := range a.Publishes {
		if !p.Acknowledged() && !p.Refused() {
			continue
		}
		excused := p.Refusal == "" || p.Refusal == history.Denied
		if !r.expect(p.Bad && blamesRequest(p.Refusal) || !p.Bad && excused) {
			r.violate("%s (bad: %t) was answered with %q", describe(p), p.Bad, p.Refusal)
		}
	}
	for _, s := range a.streams {
		for _, v := range s.verdicts {
			excused := v.event.Reason == "" || v.event.Reason == history.Denied
			if !r.expect(v.command.Bad && blamesRequest(v.event.Reason) || !v.command.Bad && excused) {
				r.violate("%s: the %s at %s (bad: %t) was answered with %q", s, v.command.Kind, v.command.At, v.command.Bad, v.event.Reason)
			}
		}
	}
}

// rights: a guest is denied the guarded channel while it is revoked, and nobody is
// denied anything otherwise.
func rights(a *analysis, r *Result) {
	judge := func(s *history.Session, what history.Kind, name string, start, end history.Time, denied bool) {
		may, must := false, false
		if s.Guest && name == history.Guarded {
			r.Checked++
			may = a.revoked(func(f *history.Fault) bool { return f.Start <= end && start <= f.End })
			must = a.revoked(func(f *history.Fault) bool { return f.From < start && end < f.Until })
		}
		if denied && !may || !denied && must {
			r.violate("%s: a %s on %q, from %s to %s, has denied = %t", s, what, name, start, end, denied)
		}
	}
	for _, p := range a.Publishes {
		if p.Acknowledged() || p.Refusal == history.Denied {
			judge(a.Sessions[p.Session], "publish", p.Channel, p.Start, p.End, p.Refused())
		}
	}
	for _, s := range a.streams {
		for _, v := range s.verdicts {
			judge(s.Session, v.command.Kind, v.name, v.command.At, v.event.At, v.event.Reason == history.Denied)
		}
		for e, p := range a.messages(s.Session) {
			judge(s.Session, e.Kind, p.Channel, p.Start, e.At, false)
		}
	}
}

func (a *analysis) revoked(during func(*history.Fault) bool) bool {
	return slices.ContainsFunc(a.Faults, func(f *history.Fault) bool { return f.Kind == history.Revoke && during(f) })
}
