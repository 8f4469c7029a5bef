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

	"github.com/pubsub/pubsub/server"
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
}

func TestLimitOfACommandsNames(t *testing.T) {
	p := listen(t, func(c *server.Config) { c.MaxRequestItems = 20 }).connect()
	p.do("pubsub numsub"+strings.Repeat(" a", 20), "[a :0 …")
	p.send(command(append([]string{"pubsub", "numsub"}, slices.Repeat([]string{"a"}, 21)...)...))
	p.expect("-ERR the command has 22 arguments; the limit is 20 names")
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
