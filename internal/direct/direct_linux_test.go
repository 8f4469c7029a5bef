package direct_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/pubsub/pubsub/internal/direct"
)

// pair returns the two ends of a loopback connection.
func pair(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = near.Close() })
	if far, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = far.Close() })
	return near, far
}

func TestItIsANetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		near, far := pair(t)
		return direct.Wrap(near), direct.Wrap(far), func() {}, nil
	})
}

func TestAResetIsReportedAsPackageNetWould(t *testing.T) {
	near, far := pair(t)
	if err := errors.Join(far.SetLinger(0), far.Close()); err != nil {
		t.Fatal(err)
	}
	conn := direct.Wrap(near)
	_, err := conn.Read(make([]byte, 1))
	if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "read" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("Read: %v", err)
	}
	if n, err := conn.Write([]byte("x")); n != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("Write: %d, %v", n, err)
	}
}

func TestTryWriteStopsAtAFullSocketAndCountsWhatItWrote(t *testing.T) {
	near, far := pair(t)
	data := bytes.Repeat([]byte("0123456"), 64<<20/7)
	n := direct.Wrap(near).(direct.Conn).TryWrite(data)
	if err := near.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	got, err := io.ReadAll(far)
	if err != nil || n == 0 || n == len(data) || !bytes.Equal(got, data[:n]) {
		t.Errorf("it counted %d of %d bytes, and %d arrived: %v", n, len(data), len(got), err)
	}
}

// A lender is a pool that tells of each buffer that comes back.
type lender struct {
	lent     int
	returned func()
}

func (l *lender) Get(size int) *[]byte { l.lent++; return new(make([]byte, size)) }
func (l *lender) Put(*[]byte)          { l.lent--; l.returned() }

func TestReadOnReadyWaitsWithoutABuffer(t *testing.T) {
	near, far := pair(t)
	conn := direct.Wrap(near).(direct.Conn)
	// Nothing is sent until the first buffer is back.
	pool := &lender{returned: func() { _, _ = far.Write([]byte("late")); _ = far.Close() }}
	buffer, n, err := conn.ReadOnReady(64, pool)
	if err != nil || string((*buffer)[:n]) != "late" || pool.lent != 1 {
		t.Fatalf("read %d bytes with %d buffers out: %v", n, pool.lent, err)
	}
	if buffer, _, err := conn.ReadOnReady(64, pool); buffer != nil || !errors.Is(err, io.EOF) || pool.lent != 1 {
		t.Errorf("at the end, %d buffers are out: %v", pool.lent, err)
	}
}
