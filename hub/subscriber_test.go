package hub_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
)

func TestRefusedSubscriptionChangesNothing(t *testing.T) {
	h := hub.New(hub.Options{MaxSubscriptions: 3, MaxAlikePatterns: 1})
	l := newListener(t, h, inGroup("g", channel("c")), pattern("*x*"))
	for topic, refusal := range map[hub.Topic]error{
		channel(""):                      hub.ErrEmptyName,
		channel("c"):                     hub.ErrGroupConflict,
		inGroup("other", channel("c")):   hub.ErrGroupConflict,
		inGroup("g", pattern("*x*")):     hub.ErrGroupConflict,
		pattern("*y*"):                   match.ErrCrowded,
		pattern(strings.Repeat("?", 65)): match.ErrTooComplex,
	} {
		wantError(t, "Subscribe to "+topic.Name, l.Subscribe(topic), refusal)
	}
	subscribe(t, l.Subscriber, channel("last"), channel("last"))
	err := l.Subscribe(channel("surplus"))
	wantError(t, "Subscribe past the limit", err, hub.ErrTooManySubscriptions)
	wantMention(t, err, 3)

	wantEvents(t, waiting(t, l), "subscribe channel last 3", "subscribe channel last 3")
	want(t, "CountPatterns", h.CountPatterns(), 1)
	want(t, "CountSubscribers", h.CountSubscribers("surplus"), 0)
}

func TestEndedSubscriberGetsItsCauseAndNothingNew(t *testing.T) {
	first, second := errors.New("first"), errors.New("second")
	for name, c := range map[string]struct {
		end       func(*reader)
		delivered int
		cause     error
	}{
		"Finish keeps what waits":    {func(r *reader) { r.Finish(first) }, 3, first},
		"Close discards it":          {func(r *reader) { r.Close(first) }, 0, first},
		"the first cause stands":     {func(r *reader) { r.Close(first); r.Finish(second); r.Close(second) }, 0, first},
		"Close after a whole Finish": {func(r *reader) { r.Finish(first); r.drain(); r.Close(second) }, 3, first},
		"Close cuts a Finish short":  {func(r *reader) { r.Finish(first); r.Close(second) }, 0, second},
	} {
		t.Run(name, func(t *testing.T) {
			h := hub.New(hub.Options{})
			r := newReader(t, h, channel("c"), pattern("p*"))
			p := h.NewPublisher()
			publish(t, p, numbered("c", 0, 3, 2*kib)...)
			c.end(r)

			wantError(t, "the context's cause", context.Cause(r.Context()), first)
			wantError(t, "Subscribe", r.Subscribe(channel("c")), c.cause)
			want(t, "names left", h.CountSubscribers("c")+h.CountPatterns()+r.Count(), 0)
			want(t, "receivers", publish(t, p, numbered("c", 3, 1, 8)...), 0)
			r.Write(numbered("", 3, 1, 8)[0].Payload)
			r.drain()
			wantSequence(t, r.got, c.delivered)
			wantError(t, "Take", r.err, c.cause)
			want(t, "Buffered", h.Buffered(), 0)
		})
	}
}

func TestListenerStopsWithItsContextThoughEventsWaitAndLosesNone(t *testing.T) {
	h := hub.New(hub.Options{})
	l := newListener(t, h, channel("c"))
	publish(t, h.NewPublisher(), text("c", "1"), text("c", "2"), text("c", "3"))

	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var kept []hub.Event
	for event, err := range l.Events(ctx) {
		if err != nil {
			wantError(t, "Events", err, errDone)
			continue
		}
		kept = append(kept, event)
		cancel(errDone)
	}
	wantEvents(t, waiting(t, l), ">c 2", ">c 3")
	want(t, "the event that was kept", describe(kept[0]), ">c 1")
}

func TestLoopOverNamesMayChangeTheHubOrStop(t *testing.T) {
	h := hub.New(hub.Options{})
	l := newListener(t, h, channel("a"), channel("b"), pattern("a*"), pattern("b*"))
	for _, kind := range []hub.Kind{hub.Channel, hub.Pattern} {
		for name := range h.Names(kind) {
			l.Unsubscribe(kind, name)
			break
		}
	}
	want(t, "Count", l.Count(), 2)
}
