package storetest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

var failureTests = []test{
	{name: "ANackedMessageWaitsWhileOthersGoOn", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2")
		r := h.Attach("d", "", 1)
		r.Want("1")
		r.Nack(r.Sequences("1"), time.Hour)
		r.Want("2")
		for attempt := 1; attempt <= 2; attempt++ {
			start := time.Now()
			r.Nack(r.Sequences("2"), 0)
			r.Want(label("2", attempt+1))
			if waited := time.Since(start); waited < durable.Backoff(attempt) {
				h.Fatalf("waited %v after attempt %d, want %v", waited, attempt, durable.Backoff(attempt))
			}
		}
	}},

	{name: "ANacksDelayOutlastsARestart", run: func(h *Harness) {
		const brief = 300 * time.Millisecond
		h.Put(durable.Settings{Name: "d"})
		h.Publish("d", "1", "2")
		r, start := h.Attach("d", "", 0), time.Now()
		r.Want("1", "2")
		r.Nack(r.Sequences("1"), time.Hour)
		r.Nack(r.Sequences("2"), brief)
		h.Must(r.Detach(durable.Detached))
		h.Reopen()
		again := h.Attach("d", "", 0)
		again.Handle("2#2")
		if waited := time.Since(start); waited < brief {
			h.Fatalf("waited %v, want %v", waited, brief)
		}
		again.WantNothing()
		again.Ack(r.Sequences("1"))
		h.Must(again.Detach(durable.Detached))
		h.Reopen()
		h.WantBacklog("d", 0)
	}},

	{name: "AMessageMovesWholeAfterItsLastFailure", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxFailures: 2})
		own := hub.Header{Key: "traceparent", Value: "00"}
		h.Append([]hub.Message{{Channel: "d", Payload: []byte("1"), Headers: []hub.Header{{Key: durable.HeaderReason, Value: "forged"}, own}}})
		r, dead := h.Attach("d", "", 0), h.Attach("d.dead", "", 0)
		for _, want := range []string{"1", "1#2"} {
			r.Want(want)
			r.Nack(r.Sequences("1"), time.Millisecond)
		}
		got := dead.Read().Message
		want := []hub.Header{
			own, {Key: durable.HeaderDurable, Value: "d"}, {Key: durable.HeaderSequence, Value: fmt.Sprint(r.Sequences("1")[0])},
			{Key: durable.HeaderFailures, Value: "2"}, {Key: durable.HeaderReason, Value: "nack"},
		}
		if got.Channel != "d" || string(got.Payload) != "1" || !slices.Equal(got.Headers, want) {
			h.Fatalf("got %q", got)
		}
		h.Reopen()
		h.WantBacklog("d", 0)
		h.Must(h.Store.Delete(h.Ctx, "d"))
		if status := h.Status("d.dead"); status.Backlog != 1 || status.DeadLetterOf != "d" {
			h.Fatalf("got %+v", status)
		}
	}},

	{name: "AnAckTimeoutIsAFailure", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxFailures: 2, AckTimeout: 20 * time.Millisecond})
		h.Publish("d", "1")
		h.Attach("d", "", 0).Want("1", "1#2")
		wantReason(h, h.Attach("d.dead", "", 0).Read(), "1", durable.TimedOut)
	}},

	{name: "AMessageStaysWhileTheDeadQueueIsFull", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxFailures: 1, MaxBytes: 100})
		first, second := strings.Repeat("1", 40), strings.Repeat("2", 40)
		h.Publish("d", first, second)
		r := h.Attach("d", "", 0)
		r.Want(first, second)
		r.Nack(r.Sequences(first, second), 0)
		r.Want(second + "#2")
		h.WantBacklog("d", 1)

		dead := h.Attach("d.dead", "", 0)
		dead.Handle(first)
		h.Must(dead.Detach(durable.Detached))
		r.Nack(r.Sequences(second), 0)
		h.Attach("d.dead", "", 0).Want(second)
	}},

	{name: "APoisonMessageTakesNoNeighbours", run: func(h *Harness) {
		for maxFailures := 1; maxFailures <= 4; maxFailures++ {
			name := fmt.Sprint("d", maxFailures)
			h.Put(durable.Settings{Name: name, MaxFailures: maxFailures})
			h.Publish(name, "1", "2", "poison", "3", "4")
			crashes := 0
			for crashOnPoison(h, h.Attach(name, "", 0), "4") {
				crashes++
			}
			wantReason(h, h.Attach(name+durable.DeadSuffix, "", 0).Read(), "poison", durable.StreamBroken)
			h.WantBacklog(name+durable.DeadSuffix, 1)
			h.WantBacklog(name, 0)
			if crashes > maxFailures+2 {
				h.Fatalf("%d crashes with max_failures %d", crashes, maxFailures)
			}
		}
	}},
}

// crashOnPoison consumes up to the last message as a client that acks a response
// at a time does. It crashes on the poison, with the acks before it unsent.
func crashOnPoison(h *Harness, r *Reader, last string) (crashed bool) {
	for finished := false; !finished; {
		next, err := r.Next(h.Ctx)
		h.Must(err)
		var handled []uint64
		for _, d := range next.Items {
			if string(d.Message.Payload) == "poison" {
				h.Must(r.Detach(durable.Broken))
				return true
			}
			handled = append(handled, d.Sequence)
			finished = finished || string(d.Message.Payload) == last
		}
		r.Ack(handled)
	}
	h.Must(r.Detach(durable.Detached))
	return false
}

func wantReason(h *Harness, d durable.Delivery, payload string, why durable.Failure) {
	h.Helper()
	if string(d.Message.Payload) != payload || !slices.Contains(d.Message.Headers, hub.Header{Key: durable.HeaderReason, Value: string(why)}) {
		h.Fatalf("got the dead letter %q, want %q for %s", d.Message, payload, why)
	}
}
