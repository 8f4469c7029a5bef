package grpcapi

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/net/http2"
)

func FuzzFramesAreThoseThatTheTransportReads(f *testing.F) {
	var seed bytes.Buffer
	framer := http2.NewFramer(&seed, nil)
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("fields"), EndHeaders: true, PadLength: 3})
	_ = framer.WriteDataPadded(1, false, []byte("hello"), make([]byte, 7))
	_ = framer.WriteDataPadded(1, false, nil, []byte{})
	_ = framer.WriteData(1, true, nil)
	_ = framer.WriteRSTStream(1, http2.ErrCodeCancel)
	for piece := range uint8(20) {
		f.Add(seed.Bytes(), piece)
	}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		var scanner frameScanner
		var got []frame
		for part := range slices.Chunk(data, int(piece)+1) {
			scanner.scan(part, func(f frame) { got = append(got, f) })
		}
		framer := http2.NewFramer(nil, bytes.NewReader(data))
		framer.SetMaxReadFrameSize(maxFrameBytes)
		for i := 0; ; i++ {
			read, err := framer.ReadFrame()
			if err != nil {
				return
			}
			header := read.Header()
			want := frame{kind: byte(header.Type), flags: byte(header.Flags), stream: header.StreamID, size: int(header.Length)}
			if data, ok := read.(*http2.DataFrame); ok {
				want.size = len(data.Data())
			}
			if i >= len(got) || got[i] != want {
				t.Fatalf("frame %d is %v; got %v", i, want, got)
			}
		}
	})
}
