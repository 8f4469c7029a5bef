package storetest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
)

var appendTests = []test{
	{name: "EachMatchingDurableKeepsOneCopy", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "a", Channels: []string{"x"}, Patterns: []string{"x*", "*"}})
		h.Put(durable.Settings{Name: "b", Channels: []string{"x"}})
		commit := h.Store.Append(slices.Concat(Messages("x", "1", "skipped", "2"), Messages("y", "3")), []bool{false, true, false, false})
		h.Must(commit.Wait(h.Ctx))
		for i, want := range []int{2, 0, 2, 1} {
			if stored, err := commit.Outcome(i); stored != want || err != nil {
				h.Fatalf("message %d is in %d durables (%v), want %d", i, stored, err, want)
			}
		}
		h.Attach("a", "", 0).Handle("1", "2", "3")
		h.Attach("b", "", 0).Want("1", "2")
	}},

	{name: "AnUnmatchedMessageHasNoCommit", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", Channels: []string{"d"}, Patterns: []string{"p*"}})
		if h.Store.Append(slices.Concat(Messages("other", "1"), Messages("d", "2")), []bool{false, true}) != nil {
			h.Fatal("got a commit")
		}
	}},

	{name: "AMessageIsCopiedWhole", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d"})
		want := hub.Message{
			Channel: "d", Payload: slices.Repeat([]byte{0, 255}, 1<<19),
			Headers: []hub.Header{{Key: "traceparent", Value: "é\r\n"}, {Key: "empty"}},
		}
		borrowed := hub.Message{Channel: "d", Payload: slices.Clone(want.Payload), Headers: slices.Clone(want.Headers)}
		commit := h.Store.Append([]hub.Message{borrowed}, nil)
		clear(borrowed.Payload)
		clear(borrowed.Headers)
		h.Must(commit.Wait(h.Ctx))
		if got := h.Attach("d", "", 0).Read().Message; !reflect.DeepEqual(got, want) {
			h.Fatalf("got %d bytes with the headers %q", len(got.Payload), got.Headers)
		}
	}},

	{name: "EachPublishersOrderIsKept", run: func(h *Harness) {
		const publishers, each = 4, 300
		h.Put(durable.Settings{Name: "d", Patterns: []string{"*"}})
		var group errgroup.Group
		for p := range publishers {
			group.Go(func() error {
				var last durable.Commit
				for i := range each {
					last = h.Store.Append(Messages(fmt.Sprint(p), fmt.Sprint(i)), nil)
				}
				return last.Wait(h.Ctx)
			})
		}
		defer func() { h.Must(group.Wait()) }()
		r, next := h.Attach("d", "", 0), map[string]int{}
		for range publishers * each {
			d := r.Read()
			if want := fmt.Sprint(next[d.Message.Channel]); string(d.Message.Payload) != want {
				h.Fatalf("got %s from publisher %s, want %s", d.Message.Payload, d.Message.Channel, want)
			}
			next[d.Message.Channel]++
			r.Ack([]uint64{d.Sequence})
		}
	}},

	{name: "AFullQueueRefusesForAllUntilItIsDrained", options: durable.Options{MaxQueueBytes: 1000}, run: func(h *Harness) {
		h.Put(durable.Settings{Name: "roomy", Channels: []string{"c"}, MaxBytes: 1 << 40})
		h.Put(durable.Settings{Name: "small", Channels: []string{"c"}, MaxBytes: 100})
		first, second := strings.Repeat("1", 60), strings.Repeat("2", 60)
		commit := h.Append(Messages("c", first, second, "3"))
		stored, err := commit.Outcome(1)
		h.Refused(err, durable.ErrFull, `"small"`, "100")
		if limit := h.Status("roomy").LimitBytes; stored != 0 || limit != 1000 {
			h.Fatalf("the refused message is in %d durables, and the larger holds %d bytes", stored, limit)
		}
		r := h.Attach("small", "", 0)
		r.Handle(first, "3")
		h.Must(r.Detach(durable.Detached))
		h.Publish("c", second)
		h.Attach("roomy", "", 0).Want(first, "3", second)
	}},

	{name: "DropOldestTellsHowManyWereLost", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxBytes: 6, DropOldest: true})
		h.Publish("d", "1", "2", "3", "4")
		h.Publish("d", "5")
		_, err := h.Append(Messages("d", "larger than the queue")).Outcome(0)
		h.Refused(err, durable.ErrFull)
		h.Reopen()

		look := h.Attach("d", "", 0)
		look.Want("3")
		h.Must(look.Detach(durable.Detached))
		r := h.Attach("d", "", 0)
		r.Handle("3", "4", "5")
		h.Publish("d", "6")
		r.Want("6")
		if r.Dropped != 2 {
			h.Fatalf("told of %d dropped messages, want 2", r.Dropped)
		}
	}},

	{name: "AnAckOfAnEarlierMessageDoesNotShowThatALossWasHeardOf", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxBytes: 4, DropOldest: true})
		h.Publish("d", "1", "2")
		crashing := h.Attach("d", "", 3)
		crashing.Want("1", "2")
		h.Publish("d", "3", "4", "5", "6", "7")
		crashing.Want("6") // with the loss of 3, 4 and 5, in a response that it never gets to
		crashing.Ack(crashing.Sequences("1", "2"))
		h.Must(crashing.Detach(durable.Broken))

		for _, step := range []struct {
			want    string
			dropped int64
		}{{"6#2", 3}, {"7", 0}} {
			r := h.Attach("d", "", 1)
			if r.Want(step.want); r.Dropped != step.dropped {
				h.Fatalf("told of %d dropped before %s, want %d", r.Dropped, step.want, step.dropped)
			}
			r.Ack(r.Sequences(step.want[:1]))
			h.Must(r.Detach(durable.Broken))
		}
	}},

	{name: "ADroppedMessageInFlightIsLostOnlyIfNotAcked", run: func(h *Harness) {
		h.Put(durable.Settings{Name: "d", MaxBytes: 4, DropOldest: true})
		h.Publish("d", "1", "2")
		stalled := h.Attach("d", "", 2)
		stalled.Want("1", "2")
		h.Publish("d", "3", "4")
		h.WantBacklog("d", 2)
		stalled.Ack(stalled.Sequences("1"))
		h.Must(stalled.Detach(durable.Broken))
		r := h.Attach("d", "", 0)
		r.Want("3", "4")
		if r.Dropped != 1 {
			h.Fatalf("told of %d dropped messages, want 1", r.Dropped)
		}
	}},
}
