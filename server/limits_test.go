package server_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

func filler(size int) string { return strings.Repeat("x", size) }

func TestLimitsOfAMessage(t *testing.T) {
	withHeaders := func(count int) *pubsubv1.PublishRequest {
		m := &pubsubv1.PublishRequest{Channel: "c", Headers: map[string]string{}}
		for _, key := range numbered("key%d", count) {
			m.Headers[key] = "value"
		}
		return m
	}
	for _, limit := range []struct {
		what  string
		value int
		named string
		build func(int) *pubsubv1.PublishRequest
	}{
		{"channel", 1024, "limit is 1024", func(n int) *pubsubv1.PublishRequest { return message("é"+filler(n-2), "") }},
		{"payload", 1 << 20, "limit is 1048576", func(n int) *pubsubv1.PublishRequest { return message("c", filler(n)) }},
		{"payload", 1 << 20, "limit is 1048576", func(n int) *pubsubv1.PublishRequest {
			return &pubsubv1.PublishRequest{Channel: "c", Text: filler(n)}
		}},
		{"headers", 64, "limit is 64", withHeaders},
		{"headers", 16 << 10, "limit is 16384", func(n int) *pubsubv1.PublishRequest {
			return &pubsubv1.PublishRequest{Channel: "c", Headers: map[string]string{"a": "b", "c": filler(n - 3)}}
		}},
	} {
		t.Run(limit.what, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				p := connect(t, s)
				sub := p.open().send(psubscribe("*")).expect("psubscribe * 1")
				at, past := limit.build(limit.value), limit.build(limit.value+1)
				must(p.Publish(p.ctx, at))
				p.call("Publish", past).is(codes.InvalidArgument, tooLarge, limit.what, limit.named)

				failures := p.batch(past, at).GetFailures()
				if len(failures) != 1 || failures[0].GetIndex() != 0 || failures[0].GetReason() != tooLarge {
					t.Fatalf("failures: %v", failures)
				}
				mentions(t, failures[0].GetDetail(), limit.what, limit.named)

				want := &pubsubv1.Message{Pattern: "*", Channel: at.Channel, Payload: append(at.Payload, at.Text...), Headers: at.Headers}
				for range 2 {
					if !proto.Equal(sub.next().GetPmessage(), want) {
						t.Error("the message at the limit arrived changed")
					}
				}
				sub.expectNothing()
			})
		})
	}
}

func TestLimitOfAName(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		at, past := filler(1024), filler(1025)
		for want, build := range map[string]func(string) *command{
			"subscribe " + at + " 1":    func(name string) *command { return subscribe(name) },
			"psubscribe " + at + " 1":   func(name string) *command { return psubscribe(name) },
			"unsubscribe " + at + " 0":  func(name string) *command { return unsubscribe(name) },
			"punsubscribe " + at + " 0": func(name string) *command { return punsubscribe(name) },
			"subscribe jobs 1":          func(group string) *command { return join(group, "jobs") },
			"pong " + at:                ping,
		} {
			sub := p.open().send(build(past))
			if name := sub.expectRejection(tooLarge, "1025", "limit is 1024").GetName(); len(name) > 1024 {
				t.Errorf("the rejection repeats %d bytes of the name", len(name))
			}
			sub.send(build(at)).expect(want)
		}

		if got, _ := p.list(&pubsubv1.ListChannelsRequest{Pattern: at}); len(got) != 1 || p.subscribers(at) != 1 {
			t.Errorf("the longest name is listed %d times and has %d subscribers", len(got), p.subscribers(at))
		}
		p.call("ListChannels", &pubsubv1.ListChannelsRequest{Pattern: past}).is(codes.InvalidArgument, tooLarge, "limit is 1024")
		p.call("CountSubscribers", &pubsubv1.CountSubscribersRequest{Channels: []string{past}}).is(codes.InvalidArgument, tooLarge, "limit is 1024")
	})
}

func TestLimitOfWildcards(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		at := strings.Repeat("?[x]", 32)
		sub := p.open().send(psubscribe(at, at+"*")).expect("psubscribe " + at + " 1")
		sub.expectRejection(tooLarge, "wildcards", "limit is 64")
		p.publish(filler(64), "", 1)
		p.call("ListChannels", &pubsubv1.ListChannelsRequest{Pattern: at + "*"}).is(codes.InvalidArgument, tooLarge, "limit is 64")
	})
}

func TestLimitOfAlikePatternsOnTheServer(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		first := p.open().send(psubscribe(numbered("*%d*", 900)...))
		first.drain()
		first.send(psubscribe("*x*")).expectRejection(limitReached, "limit is 900", "holds 100 patterns or more")
		if p.open().send(psubscribe(numbered("*other%d*", 100)...)).drain(); p.patterns() != 1000 {
			t.Fatalf("%d patterns", p.patterns())
		}
		second := connect(t, s).open().send(psubscribe("*x*", "*7*", "unlike*x*"))
		second.expectRejection(limitReached, "limit is 1000")
		second.expect("psubscribe *7* 1", "psubscribe unlike*x* 2")
		first.send(punsubscribe("*0*")).expect("punsubscribe *0* 899")
		second.send(psubscribe("*x*")).expect("psubscribe *x* 3")
	})
}

func TestLimitOfNestedPatternsOnTheServer(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		sub := connect(t, s).open().send(psubscribe("*a*", "*b*", "o*a*", "o*b*", "or*a*"))
		sub.expect("psubscribe *a* 1", "psubscribe *b* 2", "psubscribe o*a* 3", "psubscribe o*b* 4")
		sub.expectRejection(limitReached, "limit is 4")
	}, func(c *server.Config) { c.MaxAlikePatterns = 2 })
}

func TestLimitOfARequestsBytes(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		last := message("c", filler(1<<20))
		request := &pubsubv1.PublishStreamRequest{Messages: append(slices.Repeat([]*pubsubv1.PublishRequest{message("c", filler(1<<20))}, 3), last)}
		last.Payload = last.Payload[proto.Size(request)-4<<20:]
		stream := must(p.PublishStream(p.ctx))
		if failures := exchange(t, stream, request.Messages).GetFailures(); len(failures) > 0 || proto.Size(request) != 4<<20 {
			t.Fatalf("a request of %d bytes: %v", proto.Size(request), failures)
		}

		last.Payload = append(last.Payload, 'x')
		_ = stream.Send(request)
		_, err := stream.Recv()
		if status.Code(err) != codes.ResourceExhausted {
			t.Fatalf("one byte more: %v", err)
		}
		mentions(t, err.Error(), "4194304")
	})
}

func TestLimitOfARequestsItems(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const limit = 65_536
		p := connect(t, s)
		sub := p.open().send(subscribe(slices.Repeat([]string{"c"}, limit+1)...))
		sub.expectRejection(tooLarge, "limit is 65536")
		if got := len(sub.send(unsubscribe(slices.Repeat([]string{"c"}, limit)...)).drain()); got != limit {
			t.Errorf("%d names were answered by %d events", limit, got)
		}

		sub.send(subscribe("c")).expect("subscribe c 1")
		stream := must(p.PublishStream(p.ctx))
		exchange(t, stream, slices.Repeat([]*pubsubv1.PublishRequest{message("elsewhere", "")}, limit))
		_ = stream.Send(&pubsubv1.PublishStreamRequest{Messages: slices.Repeat([]*pubsubv1.PublishRequest{message("c", "")}, limit+1)})
		_, err := stream.Recv()
		ending{t, err, stream.Trailer()}.is(codes.InvalidArgument, tooLarge, "limit is 65536")
		sub.expectNothing()

		p.call("CountSubscribers", &pubsubv1.CountSubscribersRequest{Channels: make([]string, limit+1)}).
			is(codes.InvalidArgument, tooLarge, "limit is 65536")
	})
}

func TestLimitOfSubscriptionsOnAStream(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open()
		for names := range slices.Chunk(numbered("%d", 99_999), 50_000) {
			sub.send(subscribe(names...)).drain()
		}
		sub.send(psubscribe("last*")).expect("psubscribe last* 100000")
		sub.send(subscribe("more", "7")).expectRejection(limitReached, "subscriptions", "limit is 100000")
		sub.expect("subscribe 7 100000").send(psubscribe("more*")).expectRejection(limitReached, "limit is 100000")
		sub.send(unsubscribe("7")).send(subscribe("more")).expect("unsubscribe 7 99999", "subscribe more 100000")
	})
}

func TestLimitOfStreamsOnAConnection(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		first := p.listen("news")
		for range 9_999 {
			p.open()
		}
		synctest.Wait()
		p.open().end().is(codes.ResourceExhausted, limitReached, "streams", "limit is 10000")
		p.call("Publish", message("news", "")).is(codes.ResourceExhausted, limitReached, "limit is 10000")
		connect(t, s).publish("news", "from another connection", 1)

		first.cancel()
		synctest.Wait()
		p.listen("news")
	})
}

func TestLimitOfASubscribersBuffer(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const size = 1<<20 - 100 // an event of just under 1 MiB
		p := connect(t, s)
		sub := connect(t, s, smallWindow).listen("news")
		if got := p.flood("news", 32, size); got != 32 {
			t.Fatalf("%d of 32 MiB were queued", got)
		}
		sub.followAll(32, size, 0)

		// The transport has a message in hand, beside the buffer's 32.
		p.flood("news", 34, size)
		_, end := sub.follow(34, size, 0)
		end.is(codes.ResourceExhausted, slowConsumer, "33554432")
	})
}

func TestLimitOfAllBuffersCutsTheFurthestBehind(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const size = 60_000
		p := connect(t, s)
		furthest := connect(t, s, smallWindow).listen("far")
		var sharers []*subscriber
		for range 5 {
			sharers = append(sharers, connect(t, s, smallWindow).listen("near"))
		}
		p.flood("far", 100, size)
		time.Sleep(time.Second)
		p.flood("near", 60, size)

		_, end := furthest.follow(100, size, 0)
		end.is(codes.ResourceExhausted, slowConsumer, "all buffers", "8388608")
		for _, sub := range sharers {
			sub.followAll(60, size, 0)
		}
	}, func(c *server.Config) { c.BufferBytes, c.TotalBufferBytes = 8<<20, 8<<20 })
}

// A gibibyte is too much for a test to fill.
func TestLimitOfAllBuffersIsAGibibyte(t *testing.T) {
	if got := server.DefaultConfig().TotalBufferBytes; got != 1<<30 {
		t.Errorf("got %d", got)
	}
}

func TestADefaultClientCanReadEveryResponse(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		// A long pattern swells a small batch to 10 MB of events.
		pattern := "[" + filler(1000) + "]"
		sub := connect(t, s, smallWindow).open().send(psubscribe(pattern)).expect("psubscribe " + pattern + " 1")
		p.flood("x", 10_000, 4)
		p.flood("x", 5, 1<<20)
		if got := len(sub.drain()); got != 10_005 {
			t.Errorf("got %d of 10005 messages", got)
		}

		sub.send(subscribe(strings.Repeat("é", 2_000_000))).expectRejection(tooLarge)

		failures := p.batch(slices.Repeat([]*pubsubv1.PublishRequest{{}}, 65_536)...).GetFailures()
		if len(failures) != 65_536 || failures[99].GetDetail() == "" || failures[100].GetDetail() != "" || failures[100].GetReason() != invalid {
			t.Errorf("%d failures; want 65536, and details for the first 100", len(failures))
		}
	})
}

func TestTheMostItemsThatMayBeAllowedCanAllBeAnswered(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		if failures := connect(t, s).batch(slices.Repeat([]*pubsubv1.PublishRequest{{}}, 1<<17)...).GetFailures(); len(failures) != 1<<17 {
			t.Errorf("%d failures", len(failures))
		}
	}, func(c *server.Config) { c.MaxRequestItems = 1 << 17 })
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	for cause, change := range map[string]func(*server.Config){
		"logger":               func(c *server.Config) { c.Logger = nil },
		"payload":              func(c *server.Config) { c.MaxPayloadBytes = 0 },
		"streams":              func(c *server.Config) { c.MaxStreams = -1 },
		"items":                func(c *server.Config) { c.MaxRequestItems = 1<<17 + 1 },
		"slow grace":           func(c *server.Config) { c.SlowGrace = -time.Second },
		"heartbeat":            func(c *server.Config) { c.Heartbeat = 0 },
		"clients read at most": func(c *server.Config) { c.MaxPayloadBytes, c.MaxRequestBytes = 4<<20, 8<<20 },
		"a request":            func(c *server.Config) { c.MaxRequestBytes = 1 << 20 },
		"subscriber's buffer":  func(c *server.Config) { c.BufferBytes = 1 << 20 },
		"all buffers":          func(c *server.Config) { c.TotalBufferBytes = 1 << 20 },
	} {
		config := server.DefaultConfig()
		change(&config)
		if _, err := server.New(config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error about %q", err, cause)
		}
	}
}
