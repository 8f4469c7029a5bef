package soak

import (
	"bufio"
	"bytes"
	"slices"
	"testing"

	"github.com/pubsub/pubsub/internal/soak/history"
)

func FuzzReplyIsReadBackOrRefused(f *testing.F) {
	for _, seed := range []string{">3\r\n$9\r\nsubscribe\r\n_\r\n:0\r\n", "%1\r\n+a\r\n*0\r\n", "$-1\r\n", "-NOPERM no\r\n", "$9999999999\r\n", "\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		words, err := readReply(bufio.NewReader(bytes.NewReader(input)))
		if err != nil {
			return
		}
		again, err := readReply(bufio.NewReader(bytes.NewReader(appendCommand(nil, words...))))
		if err != nil || !slices.Equal(again, words) {
			t.Errorf("%q was read back as %q, %v", words, again, err)
		}
	})
}

func TestDamageToAPayloadShows(t *testing.T) {
	const id, size = 12345, 100
	if got := identify(payload(id, size)); got != id {
		t.Fatalf("a whole payload has the ID %d, want %d", got, id)
	}
	for i := range size {
		flipped := payload(id, size)
		flipped[i] ^= 1
		if identify(flipped) != history.Corrupt || identify(payload(id, size)[:i]) != history.Corrupt {
			t.Errorf("a payload that is changed or cut at byte %d passes", i)
		}
	}
}
