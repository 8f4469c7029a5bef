package redisapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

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
