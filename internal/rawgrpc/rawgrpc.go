// Package rawgrpc writes gRPC frame by frame, for tests that need a client to stop where
// no library would. It reads nothing, and heeds no flow control.
package rawgrpc

import (
	"bytes"
	"io"
	"slices"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const maxFrameBytes = 16 << 10

// A Conn is the client's side of a connection.
type Conn struct {
	framer *http2.Framer
	next   uint32
}

// Greet starts a connection.
func Greet(socket io.Writer) (*Conn, error) {
	if _, err := io.WriteString(socket, http2.ClientPreface); err != nil {
		return nil, err
	}
	c := &Conn{framer: http2.NewFramer(socket, nil), next: 1}
	return c, c.framer.WriteSettings()
}

// Call opens a stream. Metadata is keys and values by turns.
func (c *Conn) Call(method string, metadata ...string) (stream uint32, err error) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	standard := []string{":method", "POST", ":scheme", "http", ":authority", "localhost", ":path", method, "content-type", "application/grpc"}
	for pair := range slices.Chunk(append(standard, metadata...), 2) {
		if err := encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1], Sensitive: true}); err != nil {
			return 0, err
		}
	}
	stream, c.next = c.next, c.next+2
	first := block.Next(maxFrameBytes)
	err = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: first, EndHeaders: block.Len() == 0})
	for err == nil && block.Len() > 0 {
		more := block.Next(maxFrameBytes)
		err = c.framer.WriteContinuation(stream, block.Len() == 0, more)
	}
	return stream, err
}

// Send writes data, which need not be a whole request, and leaves the stream open.
func (c *Conn) Send(stream uint32, data []byte) error {
	for piece := range slices.Chunk(data, maxFrameBytes) {
		if err := c.framer.WriteData(stream, false, piece); err != nil {
			return err
		}
	}
	return nil
}

// Pad writes count frames of nothing but padding.
func (c *Conn) Pad(stream uint32, count int) (err error) {
	for ; count > 0 && err == nil; count-- {
		err = c.framer.WriteDataPadded(stream, false, nil, make([]byte, 255))
	}
	return err
}

// Cancel ends a stream.
func (c *Conn) Cancel(stream uint32) error {
	return c.framer.WriteRSTStream(stream, http2.ErrCodeCancel)
}
