package redisapi

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
)

// parseInPieces describes the requests in a stream that arrives step bytes at a
// time, and checks that the parser never keeps more than its limits allow.
func parseInPieces(t *testing.T, p parser, stream []byte, step int) (requests []string) {
	var unread []byte
	for piece := range slices.Chunk(stream, step) {
		unread = append(bytes.Clone(unread), piece...)
		for complete := true; complete; {
			var (
				r   request
				err error
			)
			if unread, complete, err = p.parse(unread, &r); err != nil {
				return append(requests, err.Error())
			}
			if complete {
				requests = append(requests, fmt.Sprintf("%q %v", r.args, r.excess))
			}
		}
		limit := maxLineBytes
		if p.missing > 0 {
			limit = max(p.maxBytes, maxLengthBytes) + maxLengthBytes
		}
		if len(unread) > limit || len(p.spans) > p.maxArgs {
			t.Fatalf("it keeps %d bytes and %d arguments", len(unread), len(p.spans))
		}
		p.shrink()
	}
	return requests
}

func FuzzHowAStreamIsCutMakesNoDifference(f *testing.F) {
	for _, seed := range []string{
		"*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$0\r\n\r\nping\n",
		"echo \"a\\x41\\n\" 'b\\'' c\"d\"\r\n\r\n*0\r\n*-1\r\n",
		"*2\r\n$100\r\n" + string(make([]byte, 100)) + "\r\n$1\r\na\r\n*1\r\n$1\r\nb\r\n",
		"*5\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\n$0\r\n\r\na b c d e\n",
		"*2147483647\r\n$536870912\r\nx",
		"*1\r\n$9223372036854775807\r\n",
		"*111111111111111111111\r\n",
	} {
		f.Add([]byte(seed), uint8(0), false)
		f.Add([]byte(seed), uint8(6), true)
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint8, stranger bool) {
		p := parser{maxBytes: 64, maxArgs: 4, stranger: stranger}
		whole, pieces := parseInPieces(t, p, stream, len(stream)+1), parseInPieces(t, p, stream, int(step)+1)
		if !slices.Equal(whole, pieces) {
			t.Errorf("whole: %q\nin pieces: %q", whole, pieces)
		}
	})
}

func FuzzAnyArgumentsSurviveBothSpellings(f *testing.F) {
	f.Add([]byte("PUBLISH"), []byte("\r\n\"'\\\x00\xff"))
	f.Add([]byte(""), []byte("*1\r\n"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		args := [][]byte{clip(first, 1000), clip(second, 1000)}
		stream := appendBulk(appendBulk([]byte("*2\r\n"), args[0]), args[1])
		for _, arg := range args {
			stream = append(stream, ` "`...)
			for _, b := range arg {
				stream = fmt.Appendf(stream, `\x%02x`, b)
			}
			stream = append(stream, '"')
		}
		want := fmt.Sprintf("%q %v", args, excess{})
		got := parseInPieces(t, parser{maxBytes: 4096, maxArgs: 2}, append(stream, '\n'), 100)
		if !slices.Equal(got, []string{want, want}) {
			t.Errorf("got %q, want %s twice", got, want)
		}
	})
}
