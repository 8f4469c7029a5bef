package redisapi_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
)

func TestSelectHasNoEffect(t *testing.T) {
	f := listen(t)
	subscriber := f.connect()
	subscriber.do("select 1;subscribe a", "+OK", "[subscribe a :1]")
	f.connect().do("select 10;flushall;publish a hello", "+OK", "+OK", ":1")
	subscriber.expect("[message a hello]")
}

func TestHeadersAreLeftOut(t *testing.T) {
	f := listen(t)
	subscriber := f.connect()
	subscriber.do("psubscribe *", "[psubscribe * :1]")
	must(pubsubv1.NewPubSubClient(f.Conn()).Publish(t.Context(),
		&pubsubv1.PublishRequest{Channel: "a", Text: "hello", Headers: map[string]string{"key": "value"}}))
	subscriber.expect("[pmessage * a hello]")
}

func TestANameThatGRPCCannotCarryFailsOnlyItsCommand(t *testing.T) {
	p := listen(t).connect()
	p.do(`ping;publish a 1;publish "" 2;publish "\xff" 3;publish a 4`,
		"+PONG", ":0", "-ERR the channel name is empty", `-ERR the channel name "\xff" is not valid UTF-8`, ":0")
	p.do(`subscribe a "" "" b;pubsub numsub a`, "-ERR the channel name is empty", "[a :0]")
	p.do(`punsubscribe "";pubsub numsub ""`, "-ERR the pattern name is empty", "-ERR the channel name is empty")
	p.do("client setname "+strings.Repeat("n", 1025), "-ERR the name has 1025 bytes; the limit is 1024")
}

func TestSubscribingPastTheLimitGetsOneError(t *testing.T) {
	p := listen(t, func(c *server.Config) { c.MaxSubscriptions = 1 }).connect()
	p.do("subscribe a b c;ping", "[subscribe a :1]", "-ERR too many subscriptions…", "[pong ]")
}

func TestAnOversizedCommandFailsAlone(t *testing.T) {
	p := listen(t, func(c *server.Config) { c.MaxRequestItems = 20 }).connect()
	for _, size := range []int{1<<20 + 1, 9 << 20} {
		p.send(command("PUBLISH", "a", "1") + command("PUBLISH", "a", strings.Repeat("x", size)) + command("PUBLISH", "a", "2"))
		p.expect(":0", fmt.Sprintf("-ERR the payload has %d bytes; the limit is 1048576", size), ":0")
	}
	p.send(command(slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 5)...) + command(make([]string, 100)...))
	p.expect("-ERR the command is longer than the limit of 4194304 bytes", "-ERR the command has 99 arguments; the limit is 20 names")
	p.send(command("PUBLISH", "a", strings.Repeat("x", 1<<20)))
	p.expect(":0")
}

func TestAnEndlessLineEndsTheConnection(t *testing.T) {
	p := listen(t).connect()
	p.send(strings.Repeat("x", 64<<10+1))
	p.expectEnd("-ERR Protocol error: too big inline request")
}

func TestAnHTTPRequestPublishesNothing(t *testing.T) {
	f := listen(t)
	subscriber := f.connect()
	subscriber.do("subscribe / a", "[subscribe / :1]", "[subscribe a :2]")
	for _, start := range []string{"POST / HTTP/1.1", "PUT / HTTP/1.0", "PUBLISH / HTTP/1.1", "PRI * HTTP/2.0", "x;Host: localhost"} {
		browser := f.connect()
		browser.do(start + ";;publish a forged")
		browser.expectEnd()
	}
	subscriber.do("ping", "[pong ]")
}

func TestListingsTakeSeveralPagesOfTheBrokers(t *testing.T) {
	f := listen(t)
	var channels, counts []string
	for i := range 2500 {
		channels = append(channels, fmt.Sprintf("c%04d", i))
		counts = append(counts, channels[i], ":1")
	}
	subscriber, asker := f.connect(), f.connect()
	subscriber.send(command(append([]string{"SUBSCRIBE"}, channels...)...))
	subscriber.expect(slices.Repeat([]string{"[subscribe …"}, len(channels))...)
	asker.do("pubsub channels c*;pubsub numsub "+strings.Join(channels, " "), fmt.Sprint(channels), fmt.Sprint(counts))
}

func TestATransactionIsBounded(t *testing.T) {
	f := listen(t, smallBuffers)
	subscriber, p := f.connect(), f.connect()
	subscriber.do("subscribe a", "[subscribe a :1]")
	p.do("multi", "+OK")
	p.send(strings.Repeat(command("PUBLISH", "a", strings.Repeat("x", 16<<10)), 16))
	p.expect(slices.Repeat([]string{"+QUEUED"}, 15)...)
	p.expect("-ERR the transaction is larger than the limit of 262144 bytes")
	p.do("publish a x;exec", "+QUEUED", "-EXECABORT…")
	subscriber.do("ping", "[pong ]")
}

func TestWhatWouldChangeTheRepliesIsRefusedInATransaction(t *testing.T) {
	p := listen(t).connect()
	for _, refused := range []string{"hello 3", "auth default x", "client reply off"} {
		p.do("multi;"+refused+";exec", "+OK", "-ERR Command not allowed inside a transaction", "-EXECABORT…")
	}
}

func TestOthersMessagesNeverSplitATransactionsReply(t *testing.T) {
	f := listen(t)
	p, noisy := f.connect(), f.Client()
	p.do("hello 3;subscribe noise", "[server …", "[subscribe noise :1]")
	const rounds = 300
	var publishing sync.WaitGroup
	defer publishing.Wait()
	publishing.Go(func() {
		for i := range rounds {
			must(noisy.Publish(t.Context(), "noise", fmt.Append(nil, i)))
		}
	})
	for heard := 0; heard < rounds; {
		p.do("multi;publish a 1;subscribe b;publish a 2;unsubscribe b;exec")
		for _, want := range append(append([]string{"+OK"}, slices.Repeat([]string{"+QUEUED"}, 4)...), "[:0 [subscribe b :2] :0 [unsubscribe b :1]]") {
			got := p.next()
			for ; got == fmt.Sprintf("[message noise %d]", heard); got = p.next() {
				heard++
			}
			if got != want {
				t.Fatalf("after %d messages, got %s, want %s", heard, got, want)
			}
		}
	}
}

func TestPublishesReachADurableAndAreAnsweredInOrder(t *testing.T) {
	f := listen(t, func(c *server.Config) {
		c.OpenStore = func(options durable.Options) (durable.Store, error) { return pebblestore.InMemory(options), nil }
	})
	c := f.Client()
	billing := client.Durable{Name: "billing", Channels: []string{"orders"}}
	must(c.PutDurable(t.Context(), billing))
	const count = 500
	p := f.connect()
	for i := range count {
		p.send(command("PUBLISH", "orders", fmt.Sprint(i)))
		if i%50 == 0 {
			p.do(fmt.Sprint("echo ", i))
		}
	}
	for i := range count {
		if p.expect(":0"); i%50 == 0 {
			p.expect(fmt.Sprint(i))
		}
	}
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	stored := 0
	err := c.Consume(ctx, billing, func(_ context.Context, m client.Message) error {
		if string(m.Payload) != fmt.Sprint(stored) {
			t.Errorf("message %d is %q", stored, m.Payload)
		}
		if stored++; stored == count {
			stop()
		}
		return nil
	})
	if stored != count {
		t.Errorf("consumed %d messages of %d: %v", stored, count, err)
	}
}

func TestCommandsMayArriveAByteAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := inMemory(t).connect()
		for _, b := range []byte(command("PUBLISH", "a", "x") + "echo 'a b'\r\n" + command("ECHO", "\r\n")) {
			p.send(string(b))
			synctest.Wait()
		}
		p.expect(":0", "a b", "\r\n")
	})
}

func TestToolsLearnWhatTheServerIs(t *testing.T) {
	p := listen(t).connect()
	p.do("info persistence CLIENTS nope", "# Clients\r\nconnected_clients:1\r\n\r\n# Persistence\r\nloading:0\r\n")
	p.do("info;client id", "# Server\r\nredis_version:8.…", ":1")
	p.do("command info PUBLISH", "[[publish :3 [] :0 :0 :0 [] [] [] []]]")
	p.do("command;pubsub help", "[[publish :3 …", "[+PUBSUB CHANNELS +PUBSUB NUMSUB +PUBSUB NUMPAT +PUBSUB HELP]")
	p.do("get key;ssubscribe a", "-ERR unknown command 'get', with args beginning with: 'key' ", "-ERR unknown command 'ssubscribe'…")
}
