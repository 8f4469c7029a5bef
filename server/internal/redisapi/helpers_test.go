package redisapi_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/internal/conformance"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how a reply that never comes is noticed.
const patience = 5 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fixture is a server with a gRPC listener and a Redis one.
type fixture struct {
	*servertest.Server
	t         testing.TB
	redisAddr string
	dialRedis func() (net.Conn, error)
}

// listen starts a server on loopback.
func listen(t testing.TB, configure ...func(*server.Config)) *fixture {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	addr := listener.Addr().String()
	return serve(t, servertest.Listen(t, configure...), listener, func() (net.Conn, error) { return net.Dial("tcp", addr) })
}

// inMemory starts a server that works under synctest, and whose sockets hold nothing.
func inMemory(t testing.TB, configure ...func(*server.Config)) *fixture {
	listener := newPipeListener()
	return serve(t, servertest.New(t, configure...), listener, listener.dial)
}

// A pipeListener stands in for bufconn, whose deadlines are not those of a net.Conn.
type pipeListener struct {
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func newPipeListener() *pipeListener {
	closed, cancel := context.WithCancel(context.Background())
	return &pipeListener{make(chan net.Conn), closed, cancel}
}

func (l *pipeListener) dial() (net.Conn, error) {
	near, far := net.Pipe()
	l.conns <- far
	return near, nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { l.close(); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func serve(t testing.TB, s *servertest.Server, listener net.Listener, dial func() (net.Conn, error)) *fixture {
	served := make(chan error)
	go func() { served <- s.ServeRedis(listener) }()
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return &fixture{s, t, listener.Addr().String(), dial}
}

// A peer is a bare Redis client.
type peer struct {
	net.Conn
	t       testing.TB
	replies *bufio.Reader
}

func (f *fixture) connect() *peer { return newPeer(f.t, must(f.dialRedis())) }

func newPeer(t testing.TB, conn net.Conn) *peer {
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return &peer{conn, t, bufio.NewReader(conn)}
}

// command encodes arguments as a library would.
func command(args ...string) string {
	var encoded strings.Builder
	fmt.Fprintf(&encoded, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&encoded, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return encoded.String()
}

func (p *peer) send(text string) {
	p.t.Helper()
	if _, err := io.WriteString(p, text); err != nil {
		p.t.Fatal(err)
	}
}

// next returns a reply in short, such as "+OK", ":1" or "[message news hello]".
func (p *peer) next() string {
	p.t.Helper()
	reply, err := conformance.ReadReply(p.replies)
	if err != nil {
		p.t.Fatalf("reading a reply: %v", err)
	}
	return brief(reply)
}

func brief(reply conformance.Reply) string {
	switch reply.Head[0] {
	case '$':
		return reply.Text
	case '*', '>', '%':
		var items []string
		for _, item := range reply.Items {
			items = append(items, brief(item))
		}
		return fmt.Sprint(items)
	}
	return reply.Head
}

// expect reads replies, each of which must be as given. "…" stands for the rest of one.
func (p *peer) expect(replies ...string) {
	p.t.Helper()
	for _, want := range replies {
		got := p.next()
		if prefix, open := strings.CutSuffix(want, "…"); got != want && (!open || !strings.HasPrefix(got, prefix)) {
			p.t.Fatalf("got %.200q, want %.200q", got, want)
		}
	}
}

// do sends inline commands, which are separated by semicolons, and expects replies.
func (p *peer) do(commands string, replies ...string) {
	p.t.Helper()
	p.send(lines(commands))
	p.expect(replies...)
}

func lines(commands string) string { return strings.ReplaceAll(commands, ";", "\r\n") + "\r\n" }

// rest reads until the server closes the connection.
func (p *peer) rest() string {
	p.t.Helper()
	rest, err := io.ReadAll(p.replies)
	if err != nil {
		p.t.Fatalf("after %.200q: %v", rest, err)
	}
	return string(rest)
}

// expectEnd reads the last replies.
func (p *peer) expectEnd(replies ...string) {
	p.t.Helper()
	p.expect(replies...)
	if rest := p.rest(); rest != "" {
		p.t.Fatalf("got %.200q, want the end of the connection", rest)
	}
}

// user returns an entry of a users file. The token is the name and "-token".
func user(name, grants string) string {
	return fmt.Sprintf("- {name: %s, token_sha256: \"%x\", %s}\n", name, sha256.Sum256([]byte(name+"-token")), grants)
}

func users(entries ...string) *auth.Users {
	return must(auth.Parse("users.yaml", []byte(strings.Join(entries, ""))))
}

func withUsers(entries ...string) func(*server.Config) {
	return func(c *server.Config) { c.Users = users(entries...) }
}

// smallBuffers makes it quick to overflow one, of 256 KiB.
func smallBuffers(c *server.Config) { c.MaxPayloadBytes, c.BufferBytes = 16<<10, 256<<10 }

func (f *fixture) shutDown(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := f.Shutdown(ctx); err != nil {
		f.t.Error(err)
	}
}
