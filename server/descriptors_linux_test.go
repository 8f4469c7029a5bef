package server_test

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pubsub/pubsub/server"
)

// A renumberingListener gives each connection the descriptor that it would get if all
// below a number were taken.
type renumberingListener struct {
	net.Listener
	numbers chan uint64
}

func (l renumberingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return renumberedConn{conn, renumbered{number: uintptr(<-l.numbers)}}, nil
}

type renumberedConn struct {
	net.Conn
	raw renumbered
}

func (c renumberedConn) SyscallConn() (syscall.RawConn, error) { return c.raw, nil }

type renumbered struct{ number uintptr }

func (r renumbered) Control(use func(uintptr)) error { use(r.number); return nil }
func (renumbered) Read(func(uintptr) bool) error     { return os.ErrInvalid }
func (renumbered) Write(func(uintptr) bool) error    { return os.ErrInvalid }

func TestConnectionsLeaveTheLastDescriptorsToTheStore(t *testing.T) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		t.Fatal(err)
	}
	config := server.DefaultConfig()
	config.Logger = slog.New(slog.DiscardHandler)
	s := must(server.New(config))
	listener := renumberingListener{must(net.Listen("tcp", "127.0.0.1:0")), make(chan uint64, 1)}
	served := make(chan error)
	go func() { served <- s.ServeConsole(listener) }()

	firstReserved := files.Cur - min(files.Cur/4, 1280)
	for _, number := range []uint64{firstReserved, firstReserved - 1} {
		listener.numbers <- number
		conn := must(net.Dial("tcp", listener.Addr().String()))
		_, _ = io.WriteString(conn, "GET /metrics HTTP/1.0\r\n\r\n")
		if answer, _ := io.ReadAll(conn); (len(answer) > 0) != (number < firstReserved) {
			t.Errorf("descriptor %d of %d was answered with %.20q", number, files.Cur, answer)
		}
		conn.Close()
	}
	if err := errors.Join(s.Shutdown(t.Context()), <-served); err != nil {
		t.Error(err)
	}
}
