package grpcapi

import (
	"bufio"
	"net"

	"github.com/pubsub/pubsub/internal/bufpool"
	"github.com/pubsub/pubsub/internal/direct"
	"github.com/pubsub/pubsub/server/internal/intake"
)

// A socketInput buffers the reads of a socket, and has a buffer only while that holds
// something. It pays in the benchmark of idle connections.
type socketInput struct {
	socket  direct.Conn
	account *intake.Account

	buffer *[]byte
	unread []byte
}

func newInput(conn net.Conn, account *intake.Account) bufferedReader {
	if socket, ok := conn.(direct.Conn); ok {
		return &socketInput{socket: socket, account: account}
	}
	return bufio.NewReaderSize(conn, intake.Allowance)
}

func (in *socketInput) Buffered() int { return len(in.unread) }

func (in *socketInput) Read(data []byte) (int, error) {
	if len(in.unread) == 0 {
		buffer, n, err := in.socket.ReadOnReady(socketBufferBytes, in)
		if err != nil {
			return 0, err
		}
		in.buffer, in.unread = buffer, (*buffer)[:n]
	}
	n := copy(data, in.unread)
	if in.unread = in.unread[n:]; len(in.unread) == 0 {
		in.Put(in.buffer)
		in.buffer, in.unread = nil, nil
	}
	return n, nil
}

// Get implements [mem.BufferPool], so that a read's size is chosen when data arrives.
func (in *socketInput) Get(size int) *[]byte {
	if in.account.Crowded() {
		size = intake.Allowance
	}
	return bufpool.Get(size)
}

// Put implements [mem.BufferPool].
func (*socketInput) Put(buffer *[]byte) { bufpool.Put(buffer) }
