package client_test

import (
	"context"
	"slices"
	"testing"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server/servertest"
)

func wantTopics(t *testing.T, c *client.Client, want ...client.Topic) {
	t.Helper()
	subscribers, err := c.Subscribers(t.Context())
	check(t, err)
	if len(subscribers) != 1 || subscribers[0].TopicCount != len(want) ||
		slices.ContainsFunc(want, func(topic client.Topic) bool { return !slices.Contains(subscribers[0].Topics, topic) }) {
		t.Fatalf("got %+v, want one subscriber of %v", subscribers, want)
	}
}

func TestGroupsSurviveAReconnect(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c, way := s.Client(), &link{dial: s.Dial}
		topics := []client.Topic{client.Channel("a").InGroup("g"), client.Channel("b").InGroup("h"), client.Pattern("c*").InGroup("g"), client.Channel("d")}
		sub := subscribe(t, way.client(t), append(topics, client.Channel("left").InGroup("g"))...)
		wantReason(t, sub.Subscribe(t.Context(), client.Channel("a").InGroup("other")), client.ReasonConflict)
		wantReason(t, sub.Subscribe(t.Context(), client.Channel("e").InGroup("\xff")), client.ReasonInvalid)
		check(t, sub.Unsubscribe(t.Context(), client.Channel("left")))
		way.cut(s.Dial)
		wantReason(t, wantNextError(t, sub, client.ErrGap), client.ReasonUnavailable)
		wantTopics(t, c, topics...)

		subscribe(t, c, topics[0])
		publish(t, c, "a", "once", 1)
	})
}

func TestAMuxHandlesATopicInAGroupAndCanChangeTheGroup(t *testing.T) {
	inBubble(t, func(t *testing.T, s *servertest.Server) {
		c := s.Client()
		var mux client.Mux
		served := make(chan error)
		go func() { served <- c.Serve(t.Context(), &mux) }()
		for _, group := range []string{"g", "h"} {
			mux.Handle(client.Channel("a").InGroup(group), func(context.Context, client.Message) error { return errHandler })
			check(t, mux.Sync(t.Context()))
			wantTopics(t, c, client.Channel("a").InGroup(group))
		}
		publish(t, c, "a", "hello", 1)
		wantError(t, <-served, errHandler)
	})
}
