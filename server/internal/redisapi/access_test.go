package redisapi_test

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pubsub/pubsub/internal/testcert"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

var (
	shop  = user("shop", `publish: ["orders.*"], subscribe: ["news.*"]`)
	audit = user("audit", `publish: ["*"], subscribe: ["*"]`)
)

func TestAStrangerMayOnlyAuthenticate(t *testing.T) {
	p := listen(t, withUsers(shop, audit)).connect()
	p.do("ping;publish a b;publish a b;subscribe a;pubsub channels;info",
		slices.Repeat([]string{"-NOAUTH Authentication required."}, 6)...)
	p.do("hello 3", "-NOAUTH HELLO must be called…")
	p.do(`auth wrong;auth "";auth audit shop-token;hello 3 auth shop wrong;ping`, "-WRONGPASS…", "-WRONGPASS…", "-WRONGPASS…", "-WRONGPASS…", "-NOAUTH…")
}

func TestATokenIsThePassword(t *testing.T) {
	f := listen(t, withUsers(shop))
	for greeting, reply := range map[string]string{
		"auth shop-token": "+OK", "auth shop shop-token": "+OK", "hello 3 auth default shop-token": "[server …",
	} {
		p := f.connect()
		p.send(lines(greeting) + command("PUBLISH", "orders.eu", strings.Repeat("x", 100<<10)))
		p.expect(reply, ":0")
		p.do("auth wrong;publish news.eu x", "-WRONGPASS…", `-NOPERM user "shop" may not publish to the channel "news.eu"`)
		p.do("subscribe news.eu orders.eu;psubscribe *;pubsub numsub news.eu", "-NOPERM…", "-NOPERM…", "[news.eu :0]")
	}
}

func TestAStrangersLengthsAreSmall(t *testing.T) {
	f := listen(t, withUsers(shop))
	for input, problem := range map[string]string{
		"*11\r\n":                   "unauthenticated multibulk length",
		"*1\r\n$16385\r\n":          "unauthenticated bulk length",
		strings.Repeat("x", 17<<10): "too big inline request",
	} {
		p := f.connect()
		p.send(input)
		p.expectEnd("-ERR Protocol error: " + problem)
	}
	p := f.connect()
	p.send(command("ECHO", strings.Repeat("x", 16<<10)) + command(strings.Fields("publish 2 3 4 5 6 7 8 9 10")...))
	p.expect("-NOAUTH…", "-ERR wrong number of arguments…")
}

func TestAStrangerHasTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, withUsers(shop))
		member, stranger := f.connect(), f.connect()
		member.do("auth shop-token", "+OK")
		start := time.Now()
		time.Sleep(9 * time.Second)
		stranger.do("reset", "+RESET")
		stranger.expect("-NOAUTH the connection did not authenticate within 10s")
		if waited := time.Since(start); waited != 10*time.Second {
			t.Errorf("it had %s", waited)
		}
		stranger.expectEnd()
		time.Sleep(time.Minute)
		member.do("ping;reset", "+PONG", "+RESET")
		member.expectEnd("-NOAUTH the connection did not authenticate…")
	})
}

func TestNoSubscriptionOutlivesItsUser(t *testing.T) {
	f := listen(t, withUsers(shop, audit))
	p, publisher := f.connect(), f.connect()
	publisher.do("auth audit-token", "+OK")
	p.do("hello 3 auth audit audit-token;subscribe secret", "[server …", "[subscribe secret :1]")
	p.do("auth audit-token;auth shop-token", "+OK", "-ERR a connection that has subscriptions cannot change its user…")
	publisher.do("publish secret 1", ":1")
	p.do("reset;subscribe secret", "[message secret 1]", "+RESET", "-NOAUTH…")
	publisher.do("publish secret 2", ":0")

	p.do("auth audit-token;subscribe secret;unsubscribe;auth shop-token;subscribe secret;subscribe news.eu",
		"+OK", "[subscribe secret :1]", "[unsubscribe secret :0]", "+OK", "-NOPERM…", "[subscribe news.eu :1]")
	if err := f.SetUsers(users(shop)); err != nil {
		t.Fatal(err)
	}
	p.do("ping", "[pong ]")
}

func TestASubscriberMayMoveToItsUsersNewToken(t *testing.T) {
	const entry = `- {name: shop, subscribe: [news], token_sha256: [%s]}`
	hash := func(token string) string { return fmt.Sprintf(`"%x",`, sha256.Sum256([]byte(token))) }
	f := listen(t, withUsers(fmt.Sprintf(entry, hash("old")+hash("new"))))
	moved, stayed := f.connect(), f.connect()
	for _, p := range []*peer{moved, stayed} {
		p.do("hello 3 auth shop old;subscribe news", "[server …", "[subscribe news :1]")
	}
	moved.do("auth new", "+OK")
	if err := f.SetUsers(users(fmt.Sprintf(entry, hash("new")))); err != nil {
		t.Fatal(err)
	}
	stayed.expectEnd("-NOAUTH…")
	moved.do("pubsub numsub news", "[news :1]")
}

func TestAWrongPasswordIsLoggedButNotItsText(t *testing.T) {
	file := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer file.Close()
	f := listen(t, withUsers(shop), func(c *server.Config) { c.Logger = slog.New(slog.NewTextHandler(file, nil)) })
	f.connect().do("auth guess guess", "-WRONGPASS…")
	if log := string(must(os.ReadFile(file.Name()))); !strings.Contains(log, "refused") || strings.Contains(log, "guess") {
		t.Errorf("the log is %q", log)
	}
}

func TestAReloadEndsThoseWhoLostTheirRights(t *testing.T) {
	f := listen(t, withUsers(shop, audit))
	idle, narrowed, untouched := f.connect(), f.connect(), f.connect()
	idle.do("auth shop-token", "+OK")
	narrowed.do("auth audit-token;subscribe secret", "+OK", "[subscribe secret :1]")
	untouched.do("auth audit-token;subscribe news", "+OK", "[subscribe news :1]")
	if err := f.SetUsers(users(user("audit", "subscribe: [news]"))); err != nil {
		t.Fatal(err)
	}
	idle.expectEnd("-NOAUTH unauthenticated: unknown token")
	narrowed.expectEnd(`-NOPERM user "audit" may not subscribe to the channel "secret"`)
	untouched.do("ping", "[pong ]")
}

func TestTLSTakesACertificateOrAToken(t *testing.T) {
	authority := must(testcert.New(t.TempDir()))
	f := listen(t, withUsers(shop, `- {name: billing, certificate: {cn: billing}, subscribe: ["orders.*"]}`),
		func(c *server.Config) { c.TLS = authority.ServerConfig() })
	connect := func(pairs ...testcert.Pair) *peer {
		return newPeer(t, must(tls.Dial("tcp", f.redisAddr, authority.ClientConfig(pairs...))))
	}
	billing, publisher := connect(must(authority.Client("billing"))), connect()
	billing.do("reset;subscribe orders.eu", "+RESET", "[subscribe orders.eu :1]")
	publisher.do("ping;auth shop-token;publish orders.eu paid;quit", "-NOAUTH…", "+OK", ":1")
	publisher.expectEnd("+OK")
	billing.expect("[message orders.eu paid]")

	plain := f.connect()
	plain.do("auth shop-token")
	if reply, _ := plain.replies.ReadString('\n'); strings.HasPrefix(reply, "+") {
		t.Errorf("without TLS, got %q", reply)
	}
}

// A publicListener only claims an address that other machines could reach.
type publicListener struct{ net.Listener }

func (publicListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 6379} }

func TestAnUnsafeListenerIsRefused(t *testing.T) {
	err := servertest.New(t).ServeRedis(publicListener{must(net.Listen("tcp", "127.0.0.1:0"))})
	if err == nil || !strings.Contains(err.Error(), "not a loopback address") {
		t.Errorf("got %v", err)
	}
}
