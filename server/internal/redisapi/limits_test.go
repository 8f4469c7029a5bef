package redisapi_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
)

func TestLimitOfAName(t *testing.T) {
	f, at := listen(t), strings.Repeat("x", 1024)
	for format, reply := range map[string]string{
		"publish %s hello": ":…",
		"subscribe %s":     "[subscribe …",
		"psubscribe %s":    "[psubscribe …",
		"unsubscribe %s":   "[unsubscribe …",
		"punsubscribe %s":  "[punsubscribe …",
		"pubsub numsub %s": "[x…",
	} {
		p, kind := f.connect(), "channel"
		if strings.HasPrefix(format, "ps") || strings.HasPrefix(format, "pun") {
			kind = "pattern"
		}
		p.do(fmt.Sprintf(format, at+"x"), "-ERR the "+kind+" name has 1025 bytes; the limit is 1024")
		p.do(fmt.Sprintf(format, at), reply)
	}
}

func TestLimitOfWildcards(t *testing.T) {
	p, at := listen(t).connect(), strings.Repeat("?", 64)
	const refusal = "-ERR pattern is too complex: the limit is 64 wildcards and classes"
	p.do("pubsub channels "+at+"?;pubsub channels "+at, refusal, "[]")
	p.do("psubscribe "+at+"?;psubscribe "+at, refusal, "[psubscribe "+at+" :1]")
}

func TestLimitOfAlikePatterns(t *testing.T) {
	p := listen(t, func(c *server.Config) { c.MaxAlikePatterns = 2 }).connect()
	p.do("psubscribe *a* *b* *c*", "[psubscribe *a* :1]", "[psubscribe *b* :2]", "-ERR too many similar patterns: the limit is 2 …")
	p.do("psubscribe o*a* o*b* or*a*", "[psubscribe o*a* :3]", "[psubscribe o*b* :4]", "-ERR too many similar patterns: the limit is 4 …")
}

func TestLimitOfACommandsNames(t *testing.T) {
	p := listen(t, func(c *server.Config) { c.MaxRequestItems = 20 }).connect()
	p.do("pubsub numsub"+strings.Repeat(" a", 20), "[a :0 …")
	p.send(command(append([]string{"pubsub", "numsub"}, slices.Repeat([]string{"a"}, 21)...)...))
	p.expect("-ERR the command has 22 arguments; the limit is 20 names")
}

func TestLimitOfACommandsBytes(t *testing.T) {
	p := listen(t).connect()
	of := func(size int) string {
		args := append([]string{"unknown"}, slices.Repeat([]string{strings.Repeat("x", 900_000)}, 5)...)
		args[1] = args[1][len(command(args...))-size:]
		return command(args...)
	}
	p.send(of(4<<20) + of(4<<20+1))
	p.expect("-ERR unknown command…", "-ERR the command is longer than the limit of 4194304 bytes")

	text := strings.Repeat("x", 64<<10-len("echo \r\n"))
	p.do("echo "+text, text)
}

func TestLimitOfAQueue(t *testing.T) {
	start := func(limit int64) (*client.Client, *peer) {
		f := listen(t, func(c *server.Config) {
			c.MaxQueueBytes = limit
			c.OpenStore = func(options durable.Options) (durable.Store, error) { return pebblestore.InMemory(options), nil }
		})
		return f.Client(), f.connect()
	}
	billing := client.Durable{Name: "billing", Channels: []string{"orders"}}
	c, p := start(1 << 20)
	must(c.PutDurable(t.Context(), billing))
	p.do("publish orders teapot", ":0")
	size := must(c.PutDurable(t.Context(), billing)).BacklogBytes

	c, p = start(2 * size)
	must(c.PutDurable(t.Context(), billing))
	p.do("publish orders teapot;publish orders teapots;publish orders teapot;publish orders x", ":0", "-OOM …", ":0", "-OOM …")
}

// stalledOn returns a subscriber whose writer is stuck on a first message, so that all
// later ones stay in its buffer.
func stalledOn(f *fixture, channel string) *peer {
	p := f.connect()
	p.do("subscribe "+channel, "[subscribe "+channel+" :1]")
	f.connect().do("publish "+channel+" first", ":1")
	time.Sleep(time.Second)
	return p
}

func TestLimitOfASubscribersBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, count = 16 << 10, 16 // of 256 KiB
		payload := strings.Repeat("x", size-len(command("message", "a", ""))-len("0000"))
		f := inMemory(t, smallBuffers)
		publisher := f.connect()
		fill := func(last, receivers string) {
			publisher.send(strings.Repeat(command("PUBLISH", "a", payload), count-1))
			publisher.expect(slices.Repeat([]string{":1"}, count-1)...)
			publisher.send(command("PUBLISH", "a", last))
			publisher.expect(receivers)
		}
		at := stalledOn(f, "a")
		fill(payload, ":1")
		at.expect(slices.Repeat([]string{"[message a …"}, 1+count)...)
		at.do("unsubscribe", "[unsubscribe a :0]")

		past := stalledOn(f, "a")
		fill(payload+"x", ":0")
		past.expectEnd("[message a first]", "-ERR slow consumer: it fell behind by more than its buffer of 262144 bytes")
	})
}

func TestLimitOfAllBuffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Each message takes a buffer of just this size, and the first ones take one more together.
		const size, count = 16 << 10, 63
		payload := strings.Repeat("x", size-100)
		f := inMemory(t, smallBuffers, func(c *server.Config) { c.BufferBytes, c.TotalBufferBytes = 1<<20, 1<<20 })
		furthest, other, publisher := stalledOn(f, "far"), stalledOn(f, "near"), f.connect()
		publish := func(channel string, times int) {
			for range times {
				publisher.send(command("PUBLISH", channel, payload))
				publisher.expect(":1")
			}
		}
		publish("far", 40)
		publish("near", count-40)
		publisher.do("pubsub numsub far near", "[far :1 near :1]")

		publish("near", 1)
		synctest.Wait()
		publisher.do("pubsub numsub far near", "[far :0 near :1]")
		furthest.expect("[message far first]")
		if last := furthest.rest(); !strings.HasPrefix(last, "-ERR slow consumer") || !strings.Contains(last, "1048576") {
			t.Errorf("it ended with %.200q", last)
		}
		other.expect(slices.Repeat([]string{"[message near …"}, 1+count-40+1)...)
	})
}

func TestLimitOfAPublishersWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 8000 // 8 seconds of reading
		f := inMemory(t, smallBuffers)
		subscriber, publisher := f.connect(), f.connect()
		subscriber.do("subscribe a", "[subscribe a :1]")
		var reading sync.WaitGroup
		defer reading.Wait()
		reading.Go(func() {
			for strings.HasPrefix(subscriber.next(), "[message") {
				time.Sleep(time.Millisecond)
			}
		})
		start := time.Now()
		publisher.send(numbered(count, "PUBLISH", "a"))
		if publisher.expect(slices.Repeat([]string{":…"}, count)...); time.Since(start) != 5*time.Second {
			t.Errorf("the publisher waited %v", time.Since(start))
		}
	})
}

// leastIntake leaves 64 MiB for unfinished commands.
func leastIntake(c *server.Config) { c.TotalBufferBytes = 64 << 20 }

// crowd has count clients send text at once, and returns them when none can go on.
func crowd(f *fixture, count int, text string) (peers []*peer) {
	for range count {
		p := f.connect()
		peers = append(peers, p)
		go func() { _, _ = io.Copy(p, struct{ io.Reader }{strings.NewReader(text)}) }()
	}
	synctest.Wait()
	return peers
}

func TestUnfinishedCommandsShareOneLimit(t *testing.T) {
	whole := command("ECHO", strings.Repeat("x", 3<<20))
	for name, text := range map[string]string{
		"half-sent":   whole[:len(whole)-1],
		"transaction": "multi\r\n" + whole,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := inMemory(t, leastIntake)
				peers := crowd(f, 30, text)
				f.connect().do("publish a x", ":0")
				time.Sleep(20 * time.Second)
				kept := 0
				for _, p := range peers {
					_ = p.SetReadDeadline(time.Now().Add(time.Second / 2))
					got, _ := io.ReadAll(p)
					if !strings.Contains(string(got), "-ERR unfinished commands hold more than the server's limit of 67108864 bytes") {
						kept++
					}
				}
				// Each holds from 3 to 6 MiB.
				if kept < 64/6 || kept > 64/3 {
					t.Errorf("%d connections were kept", kept)
				}
			})
		})
	}
}

func TestLargeCommandsPastTheSharedLimitOnlyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := command("PUBLISH", "a", strings.Repeat("x", 1<<20))
		var publishing sync.WaitGroup
		defer publishing.Wait()
		for _, p := range crowd(inMemory(t, leastIntake), 100, "") {
			publishing.Go(func() {
				// A slow link, so that all are half-sent together.
				for piece := range slices.Chunk([]byte(text), 64<<10) {
					must(p.Write(piece))
					time.Sleep(time.Millisecond)
				}
				if got := p.next(); got != ":0" {
					t.Error(got)
				}
			})
		}
	})
}
