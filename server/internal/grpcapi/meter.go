package grpcapi

import (
	"context"
	"io"
	"math"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/tap"

	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server/internal/intake"
)

const (
	// messagePrefixBytes precede each gRPC message.
	messagePrefixBytes = 5
	// largeMetadataBytes is the size past which metadata is counted. Less is part of the
	// cost of a stream, which the limit on streams bounds.
	largeMetadataBytes = 4 << 10
)

// A meter counts what a connection holds of requests. gRPC has no limit on that and
// shows none of it: it returns the connection's window as data arrives, and tells of a
// request only once that is whole. So the meter follows the frames. A stream holds what
// it has received, until its handler asks for the next request or either side ends it.
//
// The meter does the buffering of reads, so that it is never ahead of the transport.
type meter struct {
	net.Conn
	account *intake.Account
	input   bufferedReader
	in, out frameScanner
	newest  uint32 // the stream that was opened last; it belongs to the reader

	mu      sync.Mutex
	streams map[uint32]int // the bytes that each holds
}

type bufferedReader interface {
	io.Reader
	Buffered() int
}

func newMeter(conn net.Conn, account *intake.Account) *meter {
	return &meter{Conn: conn, account: account, input: newInput(conn, account), in: frameScanner{skip: prefaceBytes}, streams: map[uint32]int{}}
}

func (m *meter) Read(data []byte) (int, error) {
	if m.input.Buffered() == 0 {
		m.account.Wait()
	}
	n, err := m.input.Read(data)
	m.in.scan(data[:n], m.received)
	return n, err
}

func (m *meter) Write(data []byte) (int, error) {
	m.out.scan(data, m.sent)
	return m.Conn.Write(data)
}

func (m *meter) Close() error {
	m.account.Close()
	return m.Conn.Close()
}

func (m *meter) received(f frame) {
	size := min(f.size, maxFrameBytes) // a larger frame ends the connection
	switch f.kind {
	case headersFrame:
		if f.stream > m.newest && f.stream%2 == 1 {
			m.open(f.stream)
		}
		if size > largeMetadataBytes {
			m.add(f.stream, size)
		}
	case dataFrame, continuationFrame:
		m.add(f.stream, size)
	case resetFrame:
		m.end(f.stream)
	}
}

// sent waits for the frame that ends a stream. Until that is written, which a client
// can put off for good, the transport takes in data for it, with or without a handler.
func (m *meter) sent(f frame) {
	if f.kind == resetFrame || f.kind == headersFrame && f.flags&endStreamFlag != 0 {
		m.end(f.stream)
	}
}

func (m *meter) open(stream uint32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.newest, m.streams[stream] = stream, 0
}

func (m *meter) add(stream uint32, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, open := m.streams[stream]; open {
		bytes = max(bytes, -held)
		m.streams[stream] = held + bytes
		m.account.Add(int64(bytes))
	}
}

func (m *meter) end(stream uint32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.account.Add(-int64(m.streams[stream]))
	delete(m.streams, stream)
}

func streamingMethods(server *grpc.Server) map[string]bool {
	methods := map[string]bool{}
	for name, service := range server.GetServiceInfo() {
		for _, method := range service.Methods {
			methods["/"+name+"/"+method.Name] = method.IsClientStream
		}
	}
	return methods
}

type streamKey struct{}

// identify tells a streaming call which stream it is. The transport's reader calls it,
// having just read that stream's headers.
func (s *Server) identify(ctx context.Context, call *tap.Info) (context.Context, error) {
	if s.streaming[call.FullMethodName] {
		m := connectionOf(ctx).meter
		ctx = context.WithValue(ctx, streamKey{}, &meteredStream{meter: m, stream: m.newest})
	}
	return ctx, nil
}

// A meteredStream tells the meter of each request that has been handled.
type meteredStream struct {
	grpc.ServerStream
	meter      *meter
	stream     uint32
	compressed bool // possible where the server is embedded in a program that has a compressor
	request    any  // that is being received
	size       int  // of the last request
}

func metered(stream grpc.ServerStream) grpc.ServerStream {
	s, streaming := stream.Context().Value(streamKey{}).(*meteredStream)
	if !streaming {
		return stream
	}
	s.ServerStream = stream
	if call, ok := grpc.ServerTransportStreamFromContext(stream.Context()).(interface{ RecvCompress() string }); ok {
		s.compressed = call.RecvCompress() != "" && call.RecvCompress() != encoding.Identity
	}
	return s
}

// holdUntil keeps a stream's last request counted beyond the next, until the function
// that it returns is called in place of release.
func holdUntil(ctx context.Context, release func()) func() {
	s := ctx.Value(streamKey{}).(*meteredStream)
	size := s.size
	s.size = 0
	return func() {
		release()
		s.meter.add(s.stream, -size)
	}
}

func (s *meteredStream) RecvMsg(request any) error {
	if s.size > 0 {
		s.meter.add(s.stream, -s.size)
	}
	s.request, s.size = request, 0
	err := s.ServerStream.RecvMsg(s)
	s.request = nil
	return err
}

// UnmarshalWire implements [wire.Unmarshaler], which is the one way to learn a size.
func (s *meteredStream) UnmarshalWire(data mem.BufferSlice) error {
	s.size = messagePrefixBytes + data.Len()
	if s.compressed {
		// What arrived may have been larger, and a remainder would add up for as long as
		// the stream lasts. So it stands for all that the stream holds.
		s.size = math.MaxInt
	}
	s.meter.account.Completed()
	return wire.Codec{}.Unmarshal(data, s.request)
}
