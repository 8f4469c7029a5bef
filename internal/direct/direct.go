// Package direct reads and writes sockets without telling Go's scheduler.
//
// The calls never block, so there is nothing for it to do. Yet told of one after a
// pause, it wakes its monitor thread, which costs more than the call. Sparing that pays
// in the benchmark's latency suite, and in the unpipelined row of its redis suite.
package direct

import (
	"net"

	"google.golang.org/grpc/mem"
)

// A Conn is what [Wrap] makes of a TCP connection on Linux.
type Conn interface {
	net.Conn
	// ReadOnReady reads into a buffer that it takes from pool only when there is something
	// to read. gRPC looks for this method. After an error there is no buffer.
	ReadOnReady(size int, pool mem.BufferPool) (buffer *[]byte, n int, err error)
	// TryWrite writes as much as the socket takes at once, which is nothing after an error.
	TryWrite(data []byte) int
}
