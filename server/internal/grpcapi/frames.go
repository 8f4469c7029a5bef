package grpcapi

import "encoding/binary"

// What a meter needs to know of HTTP/2 (RFC 9113).
const (
	prefaceBytes     = 24
	frameHeaderBytes = 9
	maxFrameBytes    = 16 << 10

	dataFrame         = 0x0
	headersFrame      = 0x1
	resetFrame        = 0x3
	continuationFrame = 0x9

	endStreamFlag = 0x1
	paddedFlag    = 0x8
)

type frame struct {
	kind, flags byte
	stream      uint32
	size        int // of its payload, less the padding of data
}

// A frameScanner finds the frames in one direction of a connection, however that is
// cut up. It leaves it to the transport to refuse those that are malformed.
type frameScanner struct {
	header [frameHeaderBytes + 1]byte // and the length of the padding, if there is any
	filled int
	skip   int // bytes until the next header
}

// scan calls visit for each frame as soon as its header is complete.
func (s *frameScanner) scan(data []byte, visit func(frame)) {
	for len(data) > s.skip {
		data, s.skip = data[s.skip:], 0
		n := copy(s.header[s.filled:max(s.filled+1, frameHeaderBytes)], data)
		data = data[n:]
		if s.filled += n; s.filled < frameHeaderBytes {
			return
		}
		length := int(binary.BigEndian.Uint32(s.header[:]) >> 8)
		f := frame{kind: s.header[3], flags: s.header[4], stream: binary.BigEndian.Uint32(s.header[5:]) &^ (1 << 31), size: length}
		if f.kind == dataFrame && f.flags&paddedFlag != 0 && length > 0 {
			if s.filled == frameHeaderBytes {
				continue
			}
			length--
			f.size = max(length-int(s.header[frameHeaderBytes]), 0)
		}
		s.filled, s.skip = 0, length
		visit(f)
	}
	s.skip -= len(data)
}
