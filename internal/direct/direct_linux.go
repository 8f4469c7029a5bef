package direct

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"google.golang.org/grpc/mem"
)

// Wrap returns a [Conn] if conn is a bare TCP connection, or else conn.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	s := &socket{Conn: conn}
	s.raw, _ = tcp.SyscallConn() // fails only on a nil connection
	s.in.attempt, s.out.attempt = s.in.try, s.out.try
	return s
}

type socket struct {
	net.Conn
	raw syscall.RawConn
	in  reading
	out writing
}

// A reading is the state of one read, kept so that none allocates.
type reading struct {
	attempt func(descriptor uintptr) (done bool)

	mu     sync.Mutex
	data   []byte
	pool   mem.BufferPool // if set, data is a buffer of size bytes from here
	size   int
	buffer *[]byte
	count  int
	err    error
}

func (r *reading) try(descriptor uintptr) bool {
	if r.pool != nil {
		r.buffer = r.pool.Get(r.size)
		r.data = *r.buffer
	}
	r.count, r.err = call(syscall.SYS_READ, descriptor, r.data)
	if r.pool != nil && r.count == 0 {
		r.pool.Put(r.buffer)
		r.buffer, r.data = nil, nil
	}
	return !wouldBlock(r.err)
}

func (s *socket) Read(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	_, n, err := s.read(data, 0, nil)
	return n, err
}

func (s *socket) ReadOnReady(size int, pool mem.BufferPool) (*[]byte, int, error) {
	return s.read(nil, size, pool)
}

func (s *socket) read(data []byte, size int, pool mem.BufferPool) (*[]byte, int, error) {
	r := &s.in
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data, r.size, r.pool = data, size, pool
	err := s.raw.Read(r.attempt)
	buffer := r.buffer
	r.data, r.buffer = nil, nil
	switch {
	case err != nil:
		return nil, 0, err
	case r.err != nil:
		return nil, 0, s.explain("read", r.err)
	case r.count == 0:
		return nil, 0, io.EOF
	}
	return buffer, r.count, nil
}

// A writing is the state of one write.
type writing struct {
	attempt func(descriptor uintptr) (done bool)

	mu      sync.Mutex
	rest    []byte
	patient bool // it waits for room
	err     error
}

func (w *writing) try(descriptor uintptr) bool {
	for w.err = nil; w.err == nil && len(w.rest) > 0; {
		var n int
		n, w.err = call(syscall.SYS_WRITE, descriptor, w.rest)
		w.rest = w.rest[n:]
	}
	return !w.patient || !wouldBlock(w.err)
}

func (s *socket) Write(data []byte) (int, error) { return s.write(data, true) }

func (s *socket) TryWrite(data []byte) int {
	n, _ := s.write(data, false)
	return n
}

func (s *socket) write(data []byte, patient bool) (int, error) {
	w := &s.out
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rest, w.patient = data, patient
	err := s.raw.Write(w.attempt)
	n := len(data) - len(w.rest)
	if w.rest = nil; err == nil && w.err != nil {
		err = s.explain("write", w.err)
	}
	return n, err
}

// explain words an error as package net would.
func (s *socket) explain(operation string, err error) error {
	return &net.OpError{Op: operation, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(operation, err)}
}
