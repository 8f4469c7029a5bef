//go:build unix

package grpcapi

import (
	"bufio"
	"errors"
	"io"
	"net"
	"syscall"

	"github.com/pubsub/pubsub/internal/bufpool"
	"github.com/pubsub/pubsub/server/internal/intake"
)

// A socketInput buffers the reads of a socket, and has a buffer only while that holds
// something. It pays in the benchmark of idle connections.
type socketInput struct {
	socket  syscall.RawConn
	account *intake.Account
	attempt func(descriptor uintptr) bool // tryRead, bound once

	buffer *[]byte
	unread []byte
	err    error
}

func newInput(conn net.Conn, account *intake.Account) bufferedReader {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if socket, err := tcp.SyscallConn(); err == nil {
			in := &socketInput{socket: socket, account: account}
			in.attempt = in.tryRead
			return in
		}
	}
	return bufio.NewReaderSize(conn, intake.Allowance)
}

func (in *socketInput) Buffered() int { return len(in.unread) }

func (in *socketInput) Read(data []byte) (int, error) {
	for len(in.unread) == 0 {
		if in.err != nil {
			return 0, in.err
		}
		if err := in.socket.Read(in.attempt); err != nil {
			return 0, err
		}
	}
	n := copy(data, in.unread)
	if in.unread = in.unread[n:]; len(in.unread) == 0 {
		bufpool.Put(in.buffer)
		in.buffer, in.unread = nil, nil
	}
	return n, nil
}

// tryRead reports false if the socket has to be waited for.
func (in *socketInput) tryRead(descriptor uintptr) bool {
	size := socketBufferBytes
	if in.account.Crowded() {
		size = intake.Allowance
	}
	buffer := bufpool.Get(size)
	n, err := syscall.Read(int(descriptor), *buffer)
	if n > 0 {
		in.buffer, in.unread = buffer, (*buffer)[:n]
		return true
	}
	bufpool.Put(buffer)
	switch {
	case err == nil:
		in.err = io.EOF
	case errors.Is(err, syscall.EAGAIN):
		return false
	case !errors.Is(err, syscall.EINTR):
		in.err = err
	}
	return true
}
