package hub

import "maps"

// A table is a map that gives memory back as it empties, which Go's do not.
type table[K comparable, V any] struct {
	entries map[K]V
	peak    int
}

func (t *table[K, V]) put(key K, value V) {
	if t.entries == nil {
		t.entries = map[K]V{}
	}
	t.entries[key] = value
	t.peak = max(t.peak, len(t.entries))
}

func (t *table[K, V]) delete(key K) {
	delete(t.entries, key)
	switch size := len(t.entries); {
	case size == 0:
		*t = table[K, V]{}
	case size < t.peak/4:
		smaller := make(map[K]V, size)
		maps.Copy(smaller, t.entries)
		t.entries, t.peak = smaller, size
	}
}
