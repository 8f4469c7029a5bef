package check

import (
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// stallWait is how long the server waits for a reader that takes nothing.
const stallWait = 500 * time.Millisecond

// pacing: other clients' stalls do not spread. A publish's wait counts until its own
// client, the server or the machine is harmed.
func pacing(a *analysis, r *Result) {
	for _, p := range a.Publishes {
		s := a.Sessions[p.Session]
		end := min(p.End, s.End)
		for _, f := range a.Faults {
			if f.Kind != history.Revoke && befalls(f, s) && p.Start <= f.End {
				end = min(end, f.Start)
			}
		}
		if wait := end - p.Start; wait >= 0 && !r.expect(wait <= stallWait+aftermath) {
			r.violate("%s waited %s, though only other clients were harmed", describe(p), wait)
		}
	}
}
