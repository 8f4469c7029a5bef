package hub_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/pubsub/pubsub/hub"
)

func TestConfirmationIsABarrier(t *testing.T) {
	for _, topic := range []hub.Topic{channel("news"), pattern("n*"), inGroup("g", channel("news"))} {
		t.Run(fmt.Sprint(topic), func(t *testing.T) {
			h := hub.New(hub.Options{})
			l := newListener(t, h)
			ctx, stop := context.WithCancel(t.Context())
			var flood sync.WaitGroup
			defer flood.Wait()
			defer stop()
			for range 3 {
				flood.Go(func() {
					for p := h.NewPublisher(); ctx.Err() == nil; runtime.Gosched() {
						publish(t, p, text("news", "noise"), text("news", "noise"))
					}
				})
			}

			// until reads up to the first event that is not noise, or only one event.
			until := func(skipNoise bool) string {
				for event, err := range l.Events(ctx) {
					wantError(t, "Events", err, nil)
					if !skipNoise || string(event.Message.Payload) != "noise" {
						return describe(event)
					}
				}
				return ""
			}
			for round := 0; round < 500 && !t.Failed(); round++ {
				var command sync.WaitGroup
				command.Go(func() { wantError(t, "Subscribe", l.Subscribe(topic), nil) })
				want(t, "the first event", until(false), fmt.Sprintf("subscribe %v %s 1", topic.Kind, topic.Name))
				want(t, "receivers", publish(t, h.NewPublisher(), text("news", "probe")), 1)
				command.Wait()

				command.Go(func() { l.Unsubscribe(topic.Kind, topic.Name) })
				probe := hub.Event{Message: text("news", "probe")}
				if topic.Kind == hub.Pattern {
					probe.Pattern = topic.Name
				}
				want(t, "the probe", until(true), describe(probe))
				want(t, "the last event", until(true), fmt.Sprintf("unsubscribe %v %s 0", topic.Kind, topic.Name))
				want(t, "receivers", publish(t, h.NewPublisher(), text("news", "late")), 0)
				command.Wait()
			}
		})
	}
}

func TestEachPublishersOrderHoldsAcrossChannels(t *testing.T) {
	const publishers, batches, batchSize = 4, 150, 10
	h := hub.New(hub.Options{})
	var all sync.WaitGroup
	defer all.Wait()
	for _, topics := range [][]hub.Topic{
		{channel("c0"), channel("c1"), channel("c2")},
		{pattern("c*")},
		{channel("c0"), pattern("c[12]")},
	} {
		l := newListener(t, h, topics...)
		all.Go(func() {
			next, left := map[string]int{}, publishers*batches*batchSize
			for event, err := range l.Events(t.Context()) {
				if err != nil {
					t.Error(err)
					return
				}
				source := event.Message.Headers[0].Value
				want(t, "number from publisher "+source, numbers(t, event.Message.Payload)[0], next[source])
				next[source]++
				if left--; left == 0 || t.Failed() {
					return
				}
			}
		})
	}
	for source := range publishers {
		all.Go(func() {
			p := h.NewPublisher()
			for b := range batches {
				batch := numbered("", b*batchSize, batchSize, 8<<(b%9))
				for i := range batch {
					batch[i].Channel = fmt.Sprint("c", (b+i/4)%3)
					batch[i].Headers = []hub.Header{{Key: "source", Value: strconv.Itoa(source)}}
				}
				want(t, "receivers", publish(t, p, batch...), 3*batchSize)
			}
		})
	}
	all.Go(func() { // others come and go meanwhile
		for range 300 {
			s := h.NewSubscriber(payloadEncoder{})
			wantError(t, "Subscribe", s.Subscribe(pattern("other*")), nil)
			s.Close(errDone)
		}
	})
}

func TestSubscriberThatMatchesTwiceGetsEachMessageBeforeItsPmessage(t *testing.T) {
	h := hub.New(hub.Options{})
	twice := newListener(t, h, pattern("f*"), channel("foo"))
	once := newListener(t, h, pattern("f*"))

	want(t, "receivers", publish(t, h.NewPublisher(), text("foo", "1"), text("foo", "2"), text("far", "3")), 8)
	wantEvents(t, waiting(t, twice), ">foo 1", "f*>foo 1", ">foo 2", "f*>foo 2", "f*>far 3")
	wantEvents(t, waiting(t, once), "f*>foo 1", "f*>foo 2", "f*>far 3")
}
