package redisapi

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// maxDirectReadBytes keeps a client that streams on the ordinary path, where the
// runtime's monitor is woken and can preempt it.
const maxDirectReadBytes = 4 << 10

// A direct makes the system calls of a bare socket itself. They never block, so the
// scheduler need not hear of them, and that pays for the unpipelined row of the
// benchmark's redis suite. One Read and one tryWrite may run at the same time.
type direct struct {
	conn        net.Conn
	raw         syscall.RawConn // nil unless conn is a bare socket
	read, write transfer
}

// A transfer is the state of one system call, kept so that none allocates.
type transfer struct {
	bytes   []byte
	count   int
	errno   syscall.Errno
	attempt func(descriptor uintptr) (done bool)
}

func newDirect(conn net.Conn) *direct {
	d := &direct{conn: conn}
	if tcp, ok := conn.(*net.TCPConn); ok {
		d.raw, _ = tcp.SyscallConn() // fails only on a nil connection
	}
	d.read.attempt = func(descriptor uintptr) bool { return d.read.call(syscall.SYS_READ, descriptor) != syscall.EAGAIN }
	d.write.attempt = func(descriptor uintptr) bool { _ = d.write.call(syscall.SYS_WRITE, descriptor); return true }
	return d
}

func (t *transfer) call(trap, descriptor uintptr) syscall.Errno {
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		var count uintptr
		count, _, t.errno = syscall.RawSyscall(trap, descriptor, uintptr(unsafe.Pointer(&t.bytes[0])), uintptr(len(t.bytes)))
		t.count = max(int(count), 0)
	}
	return t.errno
}

// Read is that of the connection. The buffer must not be empty.
func (d *direct) Read(buffer []byte) (int, error) {
	if d.raw == nil || len(buffer) > maxDirectReadBytes {
		return d.conn.Read(buffer)
	}
	d.read.bytes = buffer
	err := d.raw.Read(d.read.attempt)
	switch d.read.bytes = nil; {
	case err != nil:
		return 0, err
	case d.read.errno != 0:
		return 0, d.read.errno
	case d.read.count == 0:
		return 0, io.EOF
	}
	return d.read.count, nil
}

// tryWrite writes as many of some bytes as the connection takes at once. That is
// none after an error, or if it is not a bare socket.
func (d *direct) tryWrite(bytes []byte) int {
	if d.raw == nil {
		return 0
	}
	d.write.bytes, d.write.count = bytes, 0
	_ = d.raw.Write(d.write.attempt)
	d.write.bytes = nil
	return d.write.count
}
