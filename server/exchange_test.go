package server_test

import (
	"errors"
	"io"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestASubscriberGetsItsChannelAlone(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(subscribe("news")).expect("subscribe news 1")
		p.publish("news", "hello", 1)
		p.publish("weather", "rain", 0)
		sub.expect("message news hello").expectNothing()
	})
}

func TestSubscribedChannelsAreCountedAndListed(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.open().send(subscribe("one", "two")).expect("subscribe one 1", "subscribe two 2")
		p.publish("three", "hello", 0)
		if got, _ := p.list(&pubsubv1.ListChannelsRequest{}); !slices.Equal(got, []string{"one", "two"}) {
			t.Errorf("channels: %q", got)
		}
	})
}

func TestAPatternDeliversPmessages(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(psubscribe("news.*")).expect("psubscribe news.* 1")
		p.publish("news.art.figurative", "oil", 1)
		p.publish("news.music.jazz", "sax", 1)
		sub.expect("pmessage news.* news.art.figurative oil", "pmessage news.* news.music.jazz sax")
	})
}

func TestAChannelAndAPatternBothDeliver(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.listen("foo").send(psubscribe("f*")).expect("psubscribe f* 2")
		p.publish("foo", "x", 2)
		sub.expect("message foo x", "pmessage f* foo x")
		sub.send(unsubscribe()).expect("unsubscribe foo 1")
		sub.send(punsubscribe()).expect("punsubscribe f* 0")
		sub.send(subscribe("bar")).expect("subscribe bar 1")
		p.publish("bar", "y", 1)
		sub.expect("message bar y")
	})
}

func TestNothingIsKeptForAnAbsentSubscriber(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.publish("news", "before", 0)
		sub := p.listen("news").send(unsubscribe("news")).expect("unsubscribe news 0")
		p.publish("news", "unsubscribed", 0)
		sub.send(subscribe("news")).expect("subscribe news 1").expectNothing()
		sub.cancel()
		synctest.Wait()
		p.publish("news", "disconnected", 0)
		p.listen("news").expectNothing()
	})
}

func TestHeadersArriveUnchanged(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.listen("news").send(psubscribe("*")).expect("psubscribe * 2")
		request := &pubsubv1.PublishRequest{Channel: "news", Headers: map[string]string{"Trace": "é\n", "trace": "", "": "x"}}
		must(p.Publish(p.ctx, request))
		p.batch(request, message("news", "bare"))
		for _, want := range []map[string]string{request.Headers, request.Headers, nil} {
			for _, got := range []*pubsubv1.Message{sub.next().GetMessage(), sub.next().GetPmessage()} {
				if got == nil || !maps.Equal(got.GetHeaders(), want) {
					t.Errorf("got %v, want headers %q", got, want)
				}
			}
		}
	})
}

func TestTextIsDeliveredToThoseWhoAsk(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		plain, reader := p.listen("news"), p.listen("news")
		reader.send(&command{Text: true}).expectNothing()
		text := &pubsubv1.PublishRequest{Channel: "news", Text: "café"}
		must(p.Publish(p.ctx, text))
		p.batch(text, message("news", "café"), message("news", "\xff"))

		plain.expect("message news café", "message news café", "message news café", "message news \xff")
		for range 3 {
			if got := reader.next().GetMessage(); got.GetText() != "café" || got.GetPayload() != nil {
				t.Errorf("got %v, want text alone", got)
			}
		}
		reader.expect("message news \xff")
	})
}

func TestAPongFollowsWhatWasQueued(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(ping("")).expect("pong ").send(subscribe("news")).expect("subscribe news 1")
		p.publish("news", "first", 1)
		sub.send(ping("second")).expect("message news first", "pong second")
	})
}

func TestOnlyAQuietStreamGetsHeartbeats(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.listen("news")
		time.Sleep(29 * time.Second)
		p.publish("news", "hello", 1)
		sub.expect("message news hello")
		for range 3 {
			start := time.Now()
			if events := must(sub.stream.Recv()).GetEvents(); len(events) > 0 || time.Since(start) != 30*time.Second {
				t.Fatalf("got %v after %v, want an empty response after 30s", events, time.Since(start))
			}
		}
	})
}

func TestAHalfClosedStreamKeepsDelivering(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(subscribe("news"))
		_ = sub.stream.CloseSend()
		time.Sleep(2 * time.Minute)
		p.publish("news", "hello", 1)
		sub.expect("subscribe news 1", "message news hello")
		sub.cancel()
		synctest.Wait()
		p.publish("news", "gone", 0)
	})
}

func TestAHalfClosedStreamWithNoSubscriptionIsAnsweredAndEnds(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		sub := connect(t, s).open().send(subscribe("news")).send(unsubscribe()).send(ping("last"))
		_ = sub.stream.CloseSend()
		if err := sub.expect("subscribe news 1", "unsubscribe news 0", "pong last").end().err; !errors.Is(err, io.EOF) {
			t.Errorf("ended with %v, want OK", err)
		}
	})
}

func TestPipelinedBatchesAreAnsweredInOrder(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		p.listen("news")
		stream := must(p.PublishStream(p.ctx))
		for size := range 20 {
			_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: slices.Repeat([]*pubsubv1.PublishRequest{message("news", "")}, size)})
		}
		_ = stream.CloseSend()
		for size := range 20 {
			if got := must(stream.Recv()).GetReceivers(); !slices.Equal(got, slices.Repeat([]int32{1}, size)) {
				t.Fatalf("batch %d: %v", size, got)
			}
		}
		if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
			t.Errorf("ended with %v, want OK", err)
		}
	})
}

func TestAGroupSharesMessagesAndCountsOnce(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		var workers, auditors []*subscriber
		for range 3 {
			workers = append(workers, p.open().send(join("workers", "jobs")).expect("subscribe jobs 1"))
			auditors = append(auditors, p.open().send(pjoin("auditors", "j*")).expect("psubscribe j* 1"))
		}
		everything := p.listen("jobs")
		if got := p.subscribers("jobs"); got != 4 {
			t.Errorf("%d subscribers, want 3 members and 1 other", got)
		}
		if got := p.flood("jobs", 30, 4); got != 90 {
			t.Errorf("%d receivers of 30 messages, want 3 each", got)
		}
		everything.followAll(30, 4, 0)
		for _, group := range [][]*subscriber{workers, auditors} {
			distinct := map[string]bool{}
			for _, member := range group {
				share := member.drain()
				if len(share) != 10 {
					t.Errorf("a member got %d of 30 messages, want a third", len(share))
				}
				for _, event := range share {
					distinct[describe(event)] = true
				}
			}
			if len(distinct) != 30 {
				t.Errorf("a group got %d of 30 messages", len(distinct))
			}
		}
	})
}

func TestChangingGroupNeedsAnUnsubscribe(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		stayer := p.open().send(join("blue", "jobs")).expect("subscribe jobs 1")
		mover := p.open().send(join("blue", "jobs")).expect("subscribe jobs 1")
		mover.send(join("green", "jobs")).expectRejection(pubsubv1.Reason_REASON_CONFLICT, "blue")
		mover.send(unsubscribe("jobs")).send(join("green", "jobs")).expect("unsubscribe jobs 0", "subscribe jobs 1")
		p.publish("jobs", "x", 2)
		stayer.expect("message jobs x")
		mover.expect("message jobs x")
	})
}
