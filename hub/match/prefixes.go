package match

import (
	"cmp"
	"slices"
)

// A prefixTable holds the commonest patterns: a literal and then a star. It looks up
// a channel's first bytes at each length that a literal has, which misses the cache
// less often than a tree does: see BenchmarkIndexMatchScatteredChannels.
type prefixTable[V any] struct {
	values  Table[V]
	lengths []prefixLength // shortest first
}

type prefixLength struct {
	length, count int
	// endings has the last byte of each prefix, and of some that are gone. Most end in
	// a separator, so this spares the look-ups at all lengths but one.
	endings byteSet
}

func ending(prefix string) byteSet { return bytesOf(prefix[max(0, len(prefix)-1):]) }

func (t *prefixTable[V]) lengthOf(prefix string) (position int, found bool) {
	return slices.BinarySearchFunc(t.lengths, len(prefix), func(l prefixLength, length int) int {
		return cmp.Compare(l.length, length)
	})
}

// add takes a prefix that is not in the table.
func (t *prefixTable[V]) add(prefix string, value V) {
	t.values.Put(prefix, value)
	i, found := t.lengthOf(prefix)
	if !found {
		t.lengths = slices.Insert(t.lengths, i, prefixLength{length: len(prefix)})
	}
	t.lengths[i].count++
	t.lengths[i].endings |= ending(prefix)
}

// remove takes a prefix that is in the table.
func (t *prefixTable[V]) remove(prefix string) {
	t.values.Delete(prefix)
	i, _ := t.lengthOf(prefix)
	if t.lengths[i].count--; t.lengths[i].count == 0 {
		t.lengths = slices.Delete(t.lengths, i, i+1)
	}
}

// match appends the value of each prefix of channel.
func (t *prefixTable[V]) match(channel string, dst []V) []V {
	for _, l := range t.lengths {
		if l.length > len(channel) {
			break
		}
		if prefix := channel[:l.length]; l.endings.holds(ending(prefix)) {
			if value, found := t.values.Get(prefix); found {
				dst = append(dst, value)
			}
		}
	}
	return dst
}
