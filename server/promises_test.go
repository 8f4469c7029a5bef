package server_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

// smallBuffer lets a few megabytes put a subscriber behind.
func smallBuffer(c *server.Config) { c.MaxPayloadBytes, c.BufferBytes = 64<<10, 1<<20 }

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("moves more than a hundred megabytes")
	}
}

// Package conformance compares random scripts with a real Redis. These are the
// corners, for machines that have none.
func TestPromiseRedisSemantics(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(unsubscribe()).send(punsubscribe()).expect("unsubscribe  0", "punsubscribe  0")
		sub.send(subscribe("foo", "foo")).expect("subscribe foo 1", "subscribe foo 1")
		sub.send(psubscribe("f*", "fo?")).expect("psubscribe f* 2", "psubscribe fo? 3")
		sub.send(unsubscribe("f*")).send(punsubscribe("*")).expect("unsubscribe f* 3", "punsubscribe * 3")
		p.publish("FOO", "x", 0)
		p.publish("foo", "x", 3)
		if rest := sub.expect("message foo x").drain(); len(rest) != 2 {
			t.Errorf("after the message: %v, want two pmessages", rest)
		}

		p.open().send(psubscribe("f*")).expect("psubscribe f* 1")
		if patterns, subscribers := p.patterns(), p.subscribers("foo"); patterns != 2 || subscribers != 1 {
			t.Errorf("%d patterns and %d subscribers, want 2 and 1", patterns, subscribers)
		}
		sub.send(unsubscribe()).send(unsubscribe()).expect("unsubscribe foo 2", "unsubscribe  2")
		if channels, _ := p.list(&pubsubv1.ListChannelsRequest{}); len(channels) > 0 {
			t.Errorf("with only patterns held, the channels are %q", channels)
		}
	})
}

func TestPromiseAConfirmationIsABarrier(t *testing.T) {
	for prefix, commands := range map[string][2]*command{
		"":  {subscribe("news"), unsubscribe("news")},
		"p": {psubscribe("news"), punsubscribe("news")},
	} {
		t.Run(prefix+"subscribe", func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				var stop atomic.Bool
				var noise sync.WaitGroup
				defer noise.Wait()
				defer stop.Store(true)
				noisy := connect(t, s)
				noise.Go(func() {
					for !stop.Load() {
						noisy.flood("news", 20, 4)
					}
				})

				p := connect(t, s)
				sub := connect(t, s).open()
				for round := range 100 {
					sub.send(commands[0]).expect(prefix + "subscribe news 1")
					marker := "marker " + strconv.Itoa(round)
					p.publish("news", marker, 1)
					sub.send(commands[1])
					markers := 0
					for event := sub.next(); describe(event) != prefix+"unsubscribe news 0"; event = sub.next() {
						if string(event.GetMessage().GetPayload())+string(event.GetPmessage().GetPayload()) == marker {
							markers++
						}
					}
					if markers != 1 {
						t.Fatalf("%s arrived %d times", marker, markers)
					}
					p.publish("news", "too late", 0)
				}
				sub.expectNothing()
			})
		})
	}
}

func TestPromiseOrderHoldsAcrossChannels(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const publishers, batches, batchSize = 4, 20, 50
		channels := numbered("room.%d", 7)
		byName, byPattern := connect(t, s).open().send(subscribe(channels...)), connect(t, s).open().send(psubscribe("room.*"))
		byName.drain()
		byPattern.drain()

		var running sync.WaitGroup
		for id := range publishers {
			p := connect(t, s)
			running.Go(func() {
				for batch := range batches {
					var messages []*pubsubv1.PublishRequest
					for n := batch * batchSize; n < (batch+1)*batchSize; n++ {
						// Small events are copied into a mailbox and large ones shared.
						payload := fmt.Sprintf("%d %d %*s", id, n, n%11/10*5000, "")
						messages = append(messages, message(channels[n/3%len(channels)], payload))
					}
					must(p.Publish(p.ctx, messages[0]))
					p.batch(messages[1:]...)
				}
			})
		}
		running.Wait()

		for _, sub := range []*subscriber{byName, byPattern} {
			var next [publishers]int
			for range publishers * batches * batchSize {
				event := sub.next()
				var id, n int
				must(fmt.Sscan(string(event.GetMessage().GetPayload())+string(event.GetPmessage().GetPayload()), &id, &n))
				if n != next[id] {
					t.Fatalf("publisher %d: got message %d, want %d", id, n, next[id])
				}
				next[id]++
			}
			sub.expectNothing()
		}
	})
}

func TestPromiseNoSilentLoss(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const count, size = 4000, 1000
		p := connect(t, s)
		var readers sync.WaitGroup
		var whole, cut atomic.Int32
		for _, perSecond := range []int{0, 100_000, 2000, 200, 20} {
			sub := connect(t, s, smallWindow).listen("news")
			readers.Go(func() {
				if got, end := sub.follow(count, size, perSecond); got == count {
					whole.Add(1)
				} else {
					end.is(codes.ResourceExhausted, slowConsumer)
					cut.Add(1)
				}
			})
		}
		p.flood("news", count, size)
		readers.Wait()
		if whole.Load() != 3 || cut.Load() != 2 || p.subscribers("news") != 3 {
			t.Errorf("%d got everything, %d were told, %d remain; want 3, 2 and 3", whole.Load(), cut.Load(), p.subscribers("news"))
		}
	}, smallBuffer)
}

func TestPromiseBurstsSurvive(t *testing.T) {
	skipIfShort(t)
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const count, size = 1_000_000, 128
		sub := connect(t, s).listen("burst")
		var reader sync.WaitGroup
		reader.Go(func() { sub.followAll(count, size, 500_000) })
		if got := connect(t, s).flood("burst", count, size); got != count {
			t.Errorf("%d of %d messages were counted", got, count)
		}
		reader.Wait()
	})
}

func TestPromiseStallsDoNotSpread(t *testing.T) {
	skipIfShort(t)
	simulate(t, func(t *testing.T, s *servertest.Server) {
		const count, size = 4000, 50_000 // 200 MB
		stalled := connect(t, s).listen("news")
		var readers sync.WaitGroup
		for range 9 {
			sub := connect(t, s).listen("news")
			readers.Go(func() { sub.followAll(count, size, 0) })
		}
		start := time.Now()
		connect(t, s).flood("news", count, size)
		readers.Wait()
		if waited := time.Since(start); waited > 500*time.Millisecond {
			t.Errorf("the stalled subscriber held the others up for %v", waited)
		}
		got, end := stalled.follow(count, size, 0)
		end.is(codes.ResourceExhausted, slowConsumer, "33554432")
		if got == 0 {
			t.Error("the stalled subscriber got no message before its status")
		}
	})
}

func TestPromiseAPublisherWaitsNoLongerThanTheSlowGrace(t *testing.T) {
	for grace, configure := range map[time.Duration]func(*server.Config){
		5 * time.Second: func(*server.Config) {},
		0:               func(c *server.Config) { c.SlowGrace = 0 },
	} {
		t.Run(grace.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T, s *servertest.Server) {
				const count, size = 2000, 10_000 // 20 seconds of reading
				sub := connect(t, s, smallWindow).listen("news")
				var reader sync.WaitGroup
				reader.Go(func() {
					_, end := sub.follow(count, size, 100)
					end.is(codes.ResourceExhausted, slowConsumer)
				})
				start := time.Now()
				connect(t, s).flood("news", count, size)
				if waited := time.Since(start); waited != grace {
					t.Errorf("the publisher waited %v", waited)
				}
				reader.Wait()
			}, smallBuffer, configure)
		})
	}
}

func TestPromiseOneBadRequestHurtsOnlyItself(t *testing.T) {
	simulate(t, func(t *testing.T, s *servertest.Server) {
		p := connect(t, s)
		sub := p.open().send(subscribe("a", "", "b")).expect("subscribe a 1")
		sub.expectRejection(invalid, "empty")
		sub.expect("subscribe b 2")
		sub.send(unsubscribe("")).expectRejection(invalid, "empty")
		sub.send(subscribe()).expectRejection(invalid, "at least one channel")
		sub.send(psubscribe()).expectRejection(invalid, "at least one pattern")
		sub.send(&command{}).expectRejection(invalid, "no command")

		both := &pubsubv1.PublishRequest{Channel: "a", Payload: []byte("x"), Text: "x"}
		p.call("Publish", both).is(codes.InvalidArgument, invalid, "not both")
		p.call("Publish", message("", "x")).is(codes.InvalidArgument, invalid, "empty")

		stream := must(p.PublishStream(p.ctx))
		response := exchange(t, stream, []*pubsubv1.PublishRequest{message("", "0"), message("a", "1"), both, message("b", "3"), {}})
		var failed []int32
		for _, failure := range response.GetFailures() {
			failed = append(failed, *failure.Index)
		}
		if !slices.Equal(response.GetReceivers(), []int32{0, 1, 0, 1, 0}) || !slices.Equal(failed, []int32{0, 2, 4}) {
			t.Errorf("got %v", response)
		}
		exchange(t, stream, []*pubsubv1.PublishRequest{message("a", "next")})
		sub.expect("message a 1", "message b 3", "message a next").expectNothing()
	})
}
