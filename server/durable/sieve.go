package durable

import (
	"math/bits"
	"sync/atomic"
)

// A sieve is a Bloom filter of prefixes. It rules out most channels that start with
// none of them, taking no lock and reading so little that it stays in the cache,
// which the routes of thousands of durables do not (BenchmarkUnmatchedAppend).
//
// One goroutine at a time may add, beside any that ask.
type sieve struct {
	lengths atomic.Uint64 // bit n is set if a prefix has n bytes
	words   []atomic.Uint64
	shift   uint8 // turns a hash into an index of words
	room    int   // for more changes, before it is too full or too stale to be of use
}

const (
	// sievedBytes is where a longer prefix is cut.
	sievedBytes = 63
	// prefixesPerWord keeps the false positives of a full sieve near 1% for each length.
	prefixesPerWord = 4
)

// newSieve returns a sieve with room for that many prefixes, and half as many again.
func newSieve(prefixes int) *sieve {
	order := bits.Len(uint(prefixes+prefixes/2) / prefixesPerWord)
	return &sieve{words: make([]atomic.Uint64, 1<<order), shift: uint8(64 - order), room: prefixesPerWord << order}
}

func (s *sieve) add(prefix string) {
	prefix = prefix[:min(len(prefix), sievedBytes)]
	var hash uint64
	for i := range len(prefix) {
		hash = extendHash(hash, prefix[i])
	}
	word, mask := s.place(hash)
	word.Or(mask)
	s.lengths.Or(1 << len(prefix))
	s.room--
}

// passes is true of every channel that starts with a prefix, and of a few others.
func (s *sieve) passes(channel string) bool {
	var hash uint64
	for i, lengths := 0, s.lengths.Load(); lengths != 0; i, lengths = i+1, lengths>>1 {
		if lengths&1 != 0 {
			if word, mask := s.place(hash); word.Load()&mask == mask {
				return true
			}
		}
		if i == len(channel) {
			break
		}
		hash = extendHash(hash, channel[i])
	}
	return false
}

// goldenRatio is 2⁶⁴/φ, multiplying by which spreads low bits over the high ones.
const goldenRatio = 0x9e3779b97f4a7c15

func extendHash(hash uint64, next byte) uint64 {
	return (hash + uint64(next) + 1) * goldenRatio
}

// place returns the three bits that stand for a hash, all in one word.
func (s *sieve) place(hash uint64) (word *atomic.Uint64, mask uint64) {
	hash = (hash ^ hash>>32) * goldenRatio
	return &s.words[hash>>s.shift], 1<<(hash>>20&63) | 1<<(hash>>26&63) | 1<<(hash>>32&63)
}
