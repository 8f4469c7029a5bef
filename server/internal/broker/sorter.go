package broker

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// A sorter collects names and puts them in order. It is a radix sort on eight bytes of
// each name at a time, so it seldom reads the names, which lie all over the heap: see
// BenchmarkListChannels.
type sorter struct {
	names       []string
	keys, spare []sortKey
}

type sortKey struct {
	bytes uint64 // of the name, from the depth that the sort has reached; zeros past its end
	name  int    // in names
}

const (
	keyBytes = 8
	// fewKeys are quicker to compare than to deal into 256 buckets.
	fewKeys = 24
)

var sorters = sync.Pool{New: func() any { return new(sorter) }}

func (s *sorter) add(name string) { s.names = append(s.names, name) }

// finish returns the names in order, and gives the sorter back to its pool.
func (s *sorter) finish() []string {
	count := len(s.names)
	s.keys, s.spare = slices.Grow(s.keys[:0], count)[:count], slices.Grow(s.spare[:0], count)[:count]
	for i := range s.keys {
		s.keys[i].name = i
	}
	s.sortFrom(s.keys, 0)

	sorted := make([]string, count)
	for i, key := range s.keys {
		sorted[i] = s.names[key.name]
	}
	clear(s.names)
	s.names = s.names[:0]
	sorters.Put(s)
	return sorted
}

// sortFrom sorts names that agree up to depth.
func (s *sorter) sortFrom(keys []sortKey, depth int) {
	longest := 0
	for i := range keys {
		name := s.names[keys[i].name]
		longest = max(longest, len(name))
		var next [keyBytes]byte
		copy(next[:], name[min(depth, len(name)):])
		keys[i].bytes = binary.BigEndian.Uint64(next[:])
	}
	if longest > depth {
		s.deal(keys, depth)
	} else { // they differ only in how many zero bytes they end with
		slices.SortFunc(keys, s.compareNames)
	}
}

// deal sorts keys that were read at depth, starting with the first bits where any differ.
func (s *sorter) deal(keys []sortKey, depth int) {
	if len(keys) <= fewKeys {
		s.insertionSort(keys)
		return
	}
	var differing uint64
	for _, key := range keys {
		differing |= key.bytes ^ keys[0].bytes
	}
	if differing == 0 {
		s.sortFrom(keys, depth+keyBytes)
		return
	}

	shift := max(0, bits.Len64(differing)-8)
	var ends [256]int
	for _, key := range keys {
		ends[byte(key.bytes>>shift)]++
	}
	start := 0
	for bucket, size := range ends {
		ends[bucket], start = start, start+size
	}
	for _, key := range keys {
		end := &ends[byte(key.bytes>>shift)]
		s.spare[*end] = key
		*end++
	}
	copy(keys, s.spare)

	start = 0
	for _, end := range ends {
		if end-start > 1 {
			s.deal(keys[start:end], depth)
		}
		start = end
	}
}

func (s *sorter) insertionSort(keys []sortKey) {
	for i, key := range keys {
		for ; i > 0; i-- {
			before := keys[i-1]
			if before.bytes < key.bytes || before.bytes == key.bytes && s.compareNames(before, key) <= 0 {
				break
			}
			keys[i] = before
		}
		keys[i] = key
	}
}

func (s *sorter) compareNames(a, b sortKey) int {
	return strings.Compare(s.names[a.name], s.names[b.name])
}
