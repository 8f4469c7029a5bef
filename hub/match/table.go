package match

import (
	"hash/maphash"
	"iter"
)

// A Table maps exact names to values. Unlike Go's map it gives memory back as it
// empties, and a look-up goes straight to one slot, where a map follows four pointers:
// see the hub's BenchmarkSpread.
//
// The zero value is an empty table. It has no lock: Put and Delete need exclusive
// access, and the other methods may run concurrently.
type Table[V any] struct {
	// slots has a power of two for its length, and at least a quarter of it is free.
	// No free slot lies between a name and the slot that its hash points to.
	slots []slot[V]
	count int
	seed  maphash.Seed
}

type slot[V any] struct {
	hash  uint // zero if the slot is free
	name  string
	value V
}

// Len returns the number of names.
func (t *Table[V]) Len() int { return t.count }

// Get returns the value of name, or the zero value.
func (t *Table[V]) Get(name string) (value V, found bool) {
	if t.count == 0 {
		return value, false
	}
	s := &t.slots[t.find(t.hash(name), name)]
	return s.value, s.hash != 0
}

// Put sets the value of name.
func (t *Table[V]) Put(name string, value V) {
	if t.slots == nil {
		t.seed = maphash.MakeSeed()
	}
	if 4*(t.count+1) > 3*len(t.slots) {
		t.resize(max(2, 2*len(t.slots)))
	}
	hash := t.hash(name)
	s := &t.slots[t.find(hash, name)]
	if s.hash == 0 {
		t.count++
	}
	*s = slot[V]{hash, name, value}
}

// Delete removes name, if it is there.
func (t *Table[V]) Delete(name string) {
	if t.count == 0 {
		return
	}
	hole, mask := t.find(t.hash(name), name), uint(len(t.slots)-1)
	if t.slots[hole].hash == 0 {
		return
	}
	for i := (hole + 1) & mask; t.slots[i].hash != 0; i = (i + 1) & mask {
		if displaced := (i - t.slots[i].hash) & mask; displaced >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot[V]{}

	switch t.count--; {
	case t.count == 0:
		*t = Table[V]{}
	case t.count <= len(t.slots)/(2*shrinkFactor):
		t.resize(len(t.slots) / 2)
	}
}

// All yields every name and its value, in no particular order. The table must not
// change meanwhile.
func (t *Table[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for i := range t.slots {
			if s := &t.slots[i]; s.hash != 0 && !yield(s.name, s.value) {
				return
			}
		}
	}
}

func (t *Table[V]) hash(name string) uint { return max(1, uint(maphash.String(t.seed, name))) }

// find returns the slot that holds name, or else the free one where it belongs.
func (t *Table[V]) find(hash uint, name string) uint {
	mask := uint(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if s := &t.slots[i]; s.hash == 0 || s.hash == hash && s.name == name {
			return i
		}
	}
}

func (t *Table[V]) resize(size int) {
	old := t.slots
	t.slots = make([]slot[V], size)
	for _, s := range old {
		if s.hash != 0 {
			t.slots[t.find(s.hash, s.name)] = s
		}
	}
}
