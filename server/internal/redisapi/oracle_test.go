package redisapi_test

import (
	"context"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/server/internal/conformance"
)

func TestRandomScriptsGetRedissReplies(t *testing.T) {
	t.Parallel()
	for name, driver := range map[string]conformance.Driver{"RESP2": conformance.RESP2, "RESP3": conformance.RESP3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conformance.Run(t,
				conformance.Target{Driver: driver, Addrs: []string{conformance.StartRedis(t)}},
				conformance.Target{Driver: driver, Addrs: []string{listen(t).redisAddr}})
		})
	}
}

func TestRedisAndGRPCClientsTogetherGetRedissReplies(t *testing.T) {
	t.Parallel()
	f := listen(t)
	either := func(ctx context.Context, addr string) (conformance.Client, error) {
		if addr == f.redisAddr {
			return conformance.RESP2(ctx, addr)
		}
		return conformance.GRPC(ctx, addr)
	}
	conformance.Run(t,
		conformance.Target{Driver: conformance.RESP2, Addrs: []string{conformance.StartRedis(t)}},
		conformance.Target{Driver: either, Addrs: []string{f.redisAddr, f.Addr()}})
}

// Each conversation is one connection's commands, separated by semicolons.
var conversations = map[string]string{
	"ping and echo":      `ping;PiNg x;ping a b;echo;echo "";echo a b`,
	"unknown commands":   `foo;FOO a "b\r\n+c";` + strings.Repeat("x", 200) + " " + strings.Repeat("a", 100) + " " + strings.Repeat("b", 100) + " c",
	"arity":              `publish;publish a;publish a b c;subscribe;psubscribe;reset x;select;multi x;auth`,
	"pubsub":             `pubsub;pubsub foo;pubsub numpat x;pubsub channels a b;pubsub numsub;pubsub numsub a a;pubsub channels;pubsub channels ""`,
	"select":             `select 10;select x;select 16;select -1;select 01;select 99999999999;select 9223372036854775808`,
	"hello":              `hello 4;hello x;hello 3 foo;hello 3 auth a;hello 2 setname "a b";hello 3 auth default x setname n;client getname;hello;hello 2;unsubscribe`,
	"auth with no users": `auth x;auth default x;auth a b c`,
	"names":              `client;client foo;client getname;client setname;client setname "a b";client setname a;client getname;client setname "";client getname`,
	"library":            `client setinfo a b;client setinfo lib-name "a b";client setinfo LIB-ver 1;client id 1;client tracking on;client tracking x`,
	"replies off":        `client reply x;client reply off;ping;foo;publish a b;publish a b;subscribe a;ping;unsubscribe;client reply skip;client reply on;publish a b`,
	"replies skipped":    `client reply skip;publish a 1;publish a 2;client reply skip;client reply skip;ping 3;ping 4;client reply skip;reset;client reply off;reset`,
	"config":             `config;config foo;config get;config get save;config get APPENDONLY nope;config get nope;config get databas*`,
	"flush":              `flushall;flushall x;flushall ASYNC;flushall sync x;function;function foo;function flush;function flush x;function flush a b`,
	"command":            `command foo;command info nope;command docs nope;command count x`,
	"subscriber mode":    `subscribe a;publish a b;foo;publish a;pubsub numpat;ping;ping x;multi;exec;select 1;psubscribe b*;unsubscribe;echo x;punsubscribe;echo x`,
	"reset":              `client setname n;subscribe a;psubscribe *;reset;publish a b;client getname;unsubscribe;multi;ping;reset;exec`,
	"to itself":          `subscribe a;psubscribe a*;publish a 1;publish b 2;publish a 3;ping`,
	"transactions":       `exec;discard;multi;multi;publish a 1;ping;publish a 2;publish a 3;exec;multi;exec;multi;publish a 4;discard;multi;ping a b;select 99;exec`,
	"spoilt":             `multi;foo;publish a 1;exec;multi;publish a;exec;multi;exec x;exec;multi`,
	"to itself in multi": `subscribe a b;multi;ping x;publish a 1;publish b 2;unsubscribe b;publish b 3;ping y;exec`,
	"subscribe in multi": `multi;subscribe a b;ping;publish a x;ping 2;exec;ping`,
	"quoting":            "echo 'a\\'b\\n';echo \"\\x41\\q\\xZ\\n\\\"\";echo a\"b c\";  echo\ta  ;;echo ''\necho lf",
	"empty commands":     `*-1;*0;ping`,
	"bad count":          `publish a b;publish a b;*x`,
	"padded count":       `*01;$4;ping`,
	"huge count":         `*99999999999`,
	"no bulk":            `*1;x`,
	"bad length":         `*1;$-1`,
	"huge length":        `*1;$536870913`,
	"open quote":         `echo "a`,
	"stray quote":        `echo "a"b`,
}

// greeting matches what differs between servers in HELLO's reply.
var greeting = regexp.MustCompile(`(?s)version\r\n\$\d+\r\n[\d.]+|id\r\n:\d+|modules\r\n(\*0|.*?args\r\n\*0)`)

func TestConversationsGetRedissBytes(t *testing.T) {
	redis, ours := conformance.StartRedis(t), listen(t).redisAddr
	for name, commands := range conversations {
		for _, version := range []string{"2", "3"} {
			t.Run(name+" in RESP"+version, func(t *testing.T) {
				transcript := func(addr string) string {
					p := newPeer(t, must(net.Dial("tcp", addr)))
					p.do("hello "+version, "[server redis …")
					p.send(lines(commands + ";quit"))
					return greeting.ReplaceAllString(p.rest(), "…")
				}
				if got, want := transcript(ours), transcript(redis); got != want {
					t.Errorf("\ngot  %q\nwant %q", got, want)
				}
			})
		}
	}
}
