package storetest

import (
	"fmt"
	"strings"

	"github.com/pubsub/pubsub/server/durable"
)

var deliveryTests = []test{
	{name: "UnacknowledgedComeFirstThenTheBacklog", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2", "3")
		r := h.Attach("d", "", 0)
		r.Want("1", "2", "3")
		r.Ack(r.Sequences("1", "1", "unknown"))
		h.Must(r.Detach(durable.Broken))
		h.Publish("d", "4")
		h.Attach("d", "", 0).Want("2#2", "3#2", "4")
	}},

	{name: "AcksInAnyOrderSurviveARestart", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2", "3", "4")
		before := h.Attach("d", "", 0)
		before.Want("1", "2", "3", "4")
		before.Ack(before.Sequences("4", "2"))
		h.Reopen()
		h.Publish("d", "5")
		after := h.Attach("d", "", 0)
		after.Want("1#2", "3#2", "5")
		if was, is := before.Sequences("3", "4"), after.Sequences("3", "5"); is[0] != was[0] || is[1] <= was[1] {
			h.Fatalf("the sequences were %d and are %d", was, is)
		}
	}},

	{name: "TheWindowHoldsASlowConsumerBack", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2", "3", "4")
		r := h.Attach("d", "", 2)
		r.Want("1", "2")
		r.WantNothing()
		r.Ack(r.Sequences("2"))
		r.Want("3")
		r.WantNothing()
	}},

	{name: "ResponsesAndTheWindowAreBoundedInBytes", run: func(h *Harness) {
		const size = durable.ResponseBytes / 2
		const fit = durable.MaxInFlightBytes / size
		h.Put(durable.Settings{Name: "d"})
		for range fit + 1 {
			h.Publish("d", strings.Repeat("x", size-len("d")))
		}
		r := h.Attach("d", "", 0)
		for held := 0; held < fit; {
			next, err := r.Next(h.Ctx)
			h.Must(err)
			if held += len(next.Items); len(next.Items) > 2 {
				h.Fatalf("one response has %d messages of %d bytes", len(next.Items), size)
			}
		}
		r.WantNothing()
	}},

	{name: "ConsumersSplitTheQueueAndInheritFromADeadOne", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2", "3", "4")
		first := h.Attach("d", "", 2)
		first.Want("1", "2")
		second := h.Attach("d", "", 0)
		second.Want("3", "4")
		h.Must(first.Detach(durable.Broken))
		second.Want("1#2", "2#2")
	}},

	{name: "TheSameNameTakesOverFromAFrozenConsumer", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2", "3")
		frozen := h.Attach("d", "worker", 2)
		frozen.Want("1", "2")
		r := h.Attach("d", "worker", 0)
		frozen.WantEnd(durable.ErrReplaced, `"d"`, `"worker"`)
		r.Want("1#2", "2#2", "3")

		frozen.Nack(frozen.Sequences("1"), 1)
		h.Must(frozen.Detach(durable.Broken))
		r.WantNothing()
		if consumers := h.Status("d").Consumers; consumers != 1 {
			h.Fatalf("%d consumers, want 1", consumers)
		}
	}},

	{name: "ALookBurnsNoAttemptsOrFailures", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxFailures: 1})
		h.Publish("d", "1", "2")
		for range 3 {
			look := h.Attach("d", "", 0)
			look.Want("1", "2")
			h.Must(look.Detach(durable.Detached))
		}
		h.Attach("d", "", 0).Want("1", "2")
	}},

	{name: "ALookDisturbsNoRunningConsumer", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		running := h.Attach("d", "", 1)
		for i := range 3 {
			first, second := fmt.Sprint(i, "a"), fmt.Sprint(i, "b")
			h.Publish("d", first, second)
			running.Want(first)
			h.Must(h.Attach("d", "", 0).Detach(durable.Detached))
			running.Ack(running.Sequences(first))
			running.Handle(second)
		}
	}},
}
