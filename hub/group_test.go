package hub_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/hub"
)

func newGroup(t *testing.T, h *hub.Hub, topic hub.Topic, size int) (members []*reader) {
	for range size {
		members = append(members, newReader(t, h, inGroup("workers", topic)))
	}
	return members
}

// wantShares checks that the members got each message once, in equal shares.
func wantShares(t *testing.T, members []*reader, share int) {
	t.Helper()
	var all []int
	for _, r := range members {
		r.drain()
		want(t, "a member's share", len(r.got), share)
		all = append(all, r.got...)
	}
	slices.Sort(all)
	wantSequence(t, all, share*len(members))
}

func TestGroupSpreadsMessagesEvenly(t *testing.T) {
	for _, topic := range []hub.Topic{channel("jobs"), pattern("j*")} {
		h := hub.New(hub.Options{})
		members, observer := newGroup(t, h, topic, 3), newReader(t, h, topic)
		var all sync.WaitGroup
		for i := range 4 {
			all.Go(func() { want(t, "receivers", publish(t, h.NewPublisher(), numbered("jobs", 75*i, 75, 8)...), 2*75) })
		}
		all.Wait()
		wantShares(t, members, 100)
		wantShares(t, []*reader{observer}, 300)
	}
}

func TestGroupPassesOverAMemberThatIsBehindUntilItCatchesUp(t *testing.T) {
	for _, backlog := range []int{300 * kib, 600 * kib} {
		synctest.Test(t, func(t *testing.T) {
			h := hub.New(hub.Options{BufferBytes: mib})
			members := newGroup(t, h, channel("jobs"), 3)
			subscribe(t, members[0].Subscriber, channel("own"))
			p := h.NewPublisher()
			publish(t, p, numbered("own", 0, 1, backlog)...)

			want(t, "the wait", timed(func() { publish(t, p, numbered("jobs", 0, 100, 8)...) }), 0)
			wantShares(t, members[1:], 50)

			for _, r := range members {
				r.drain()
				r.got = nil
			}
			publish(t, p, numbered("jobs", 0, 30, 8)...)
			wantShares(t, members, 10)
		})
	}
}

func TestBurstSurvivesAGroupThatIsAllBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hub.New(hub.Options{BufferBytes: mib})
		members := newGroup(t, h, channel("jobs"), 2)
		finishers := []func(){members[0].readAtPace(64*kib, time.Millisecond), members[1].readAtPace(64*kib, 3*time.Millisecond)}
		publish(t, h.NewPublisher(), numbered("jobs", 0, 8000, kib)...)
		for _, finish := range finishers {
			finish()
		}
		wantSequence(t, slices.Sorted(slices.Values(append(members[0].got, members[1].got...))), 8000)
	})
}

func TestGroupMemberThatEndedGetsNothingMore(t *testing.T) {
	h := hub.New(hub.Options{})
	members := newGroup(t, h, channel("jobs"), 4)
	members[0].Finish(errDone)
	members[1].Close(errDone)
	want(t, "receivers", publish(t, h.NewPublisher(), numbered("jobs", 0, 10, 8)...), 10)
	wantShares(t, members[:2], 0)
	wantShares(t, members[2:], 5)
}

func TestMessageThatCutsAMemberGoesToAnother(t *testing.T) {
	h := hub.New(hub.Options{BufferBytes: 64 * kib, SlowGrace: -1})
	members := newGroup(t, h, channel("jobs"), 2)
	members[0].Write(numbered("", 0, 1, 30*kib)[0].Payload)
	for i := range 2 {
		want(t, "receivers", publish(t, h.NewPublisher(), numbered("jobs", i, 1, 40*kib)...), 1)
		members[1].drain()
	}
	wantSequence(t, members[1].got, 2)
	members[0].drain()
	wantError(t, "the full member", members[0].err, hub.ErrSlowConsumer)
}
