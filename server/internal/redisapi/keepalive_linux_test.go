package redisapi_test

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pubsub/pubsub/server/servertest"
)

// A tellingListener shows the test the server's side of its first connection.
type tellingListener struct {
	net.Listener
	first chan net.Conn
}

func (l tellingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	select {
	case l.first <- conn:
	default:
	}
	return conn, err
}

func TestASubscriberWhoseSocketStaysFullGetsAPrefixAndLosesItsConnection(t *testing.T) {
	const count = 2000
	listener := tellingListener{must(net.Listen("tcp", "127.0.0.1:0")), make(chan net.Conn, 1)}
	f := serve(t, servertest.New(t), listener, func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) })
	subscriber := f.connect()
	subscriber.do("subscribe a", "[subscribe a :1]")
	// The kernel's clock cannot be simulated, so the test shortens the wait.
	_ = must((<-listener.first).(*net.TCPConn).SyscallConn()).Control(func(descriptor uintptr) {
		if got := must(unix.GetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)); got != 30_000 {
			t.Errorf("the timeout is %d ms", got)
		}
		must(0, unix.SetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 100))
		must(0, unix.SetsockoptInt(int(descriptor), unix.SOL_SOCKET, unix.SO_SNDBUF, 64<<10))
	})

	publisher := f.connect()
	publisher.send(numbered(count, "PUBLISH", "a"))
	publisher.expect(slices.Repeat([]string{":…"}, count)...)
	for publisher.do("pubsub numsub a"); publisher.next() != "[a :0]"; {
		publisher.do("pubsub numsub a")
	}

	got, err := io.ReadAll(subscriber.replies)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection seems open")
	}
	if all := numbered(count, "message", "a"); len(got) == 0 || len(got) == len(all) || !strings.HasPrefix(all, string(got)) {
		t.Errorf("got %d of %d bytes, ending in %q", len(got), len(all), got[max(0, len(got)-50):])
	}
}
