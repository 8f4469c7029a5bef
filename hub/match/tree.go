package match

import (
	"slices"
	"strings"
)

// A direction is the end from which a tree reads its keys.
type direction bool

const (
	forward  direction = false // keys are prefixes
	backward direction = true  // keys are suffixes
)

// at returns the byte that is i bytes from the end where reading starts.
func (d direction) at(s string, i int) byte {
	if d == backward {
		return s[len(s)-1-i]
	}
	return s[i]
}

// split returns the first n bytes to be read, and the others.
func (d direction) split(s string, n int) (head, tail string) {
	if d == backward {
		return s[len(s)-n:], s[:len(s)-n]
	}
	return s[:n], s[n:]
}

// join undoes split.
func (d direction) join(head, tail string) string {
	if d == backward {
		return tail + head
	}
	return head + tail
}

// A tree is a node of a radix tree, and its zero value an empty root. Every
// node but the root has a value or at least two children, so the memory of a
// tree follows the keys that it holds now. All calls on one tree must give the
// same direction.
type tree[T any] struct {
	label    string    // the part of the key between the parent and this node
	initials string    // the first byte to be read of each child's label
	children []tree[T] // inline, to spare a cache miss: BenchmarkIndexMatchScatteredChannels
	value    *T

	own      load // of this node's key
	heaviest load // the greatest sums on a path down from here, where each step is a fork
}

func (t *tree[T]) empty() bool { return t.value == nil && len(t.children) == 0 }

// step returns the child whose label s starts with, or nil, and the rest of s.
func (t *tree[T]) step(d direction, s string) (*tree[T], string) {
	if s == "" || t.initials == "" {
		return nil, ""
	}
	i := strings.IndexByte(t.initials, d.at(s, 0))
	if i < 0 {
		return nil, ""
	}
	child := &t.children[i]
	if len(s) < len(child.label) {
		return nil, ""
	}
	head, rest := d.split(s, len(child.label))
	// The initial has already matched, and most labels are no longer.
	if len(head) > 1 && head != child.label {
		return nil, ""
	}
	return child, rest
}

// ensure returns the value of key, adding a zero one if there is none. A new
// leaf's label is part of its key, which the caller is about to read anyway. Other
// labels are copies, so that a shared node does not keep a removed pattern alive.
// After adding a key, call setLoad.
func (t *tree[T]) ensure(d direction, key string) *T {
	for key != "" {
		i := strings.IndexByte(t.initials, d.at(key, 0))
		if i < 0 {
			i = len(t.children)
			t.initials += string([]byte{d.at(key, 0)})
			t.children = append(t.children, tree[T]{label: key})
		}
		child := &t.children[i]
		shared := 1
		for shared < min(len(key), len(child.label)) && d.at(key, shared) == d.at(child.label, shared) {
			shared++
		}
		if shared < len(child.label) {
			head, tail := d.split(child.label, shared)
			child.label = strings.Clone(tail)
			*child = tree[T]{
				label:    strings.Clone(head),
				initials: string([]byte{d.at(tail, 0)}),
				children: []tree[T]{*child},
			}
		}
		t = child
		_, key = d.split(key, shared)
	}
	if t.value == nil {
		t.value = new(T)
	}
	return t.value
}

// setLoad sets the load of key, which must be in the tree.
func (t *tree[T]) setLoad(d direction, key string, own load) {
	if key == "" {
		t.own = own
	} else {
		child, rest := t.step(d, key)
		child.setLoad(d, rest, own)
	}
	t.findHeaviest()
}

func (t *tree[T]) findHeaviest() {
	var below load
	for i := range t.children {
		child := t.children[i].heaviest
		below = load{max(below.weight, child.weight), max(below.forks, child.forks+1)}
	}
	t.heaviest = load{t.own.weight + below.weight, t.own.forks + below.forks}
}

// remove deletes key, which must be in the tree.
func (t *tree[T]) remove(d direction, key string) {
	defer t.findHeaviest()
	if key == "" {
		t.value, t.own = nil, load{}
		return
	}
	child, rest := t.step(d, key)
	child.remove(d, rest)

	switch {
	case child.empty():
		i := strings.IndexByte(t.initials, d.at(key, 0))
		t.initials = t.initials[:i] + t.initials[i+1:]
		t.children = slices.Concat(t.children[:i], t.children[i+1:])
	case child.value == nil && len(child.children) == 1:
		heir := child.children[0]
		heir.label = d.join(child.label, heir.label)
		*child = heir
	}
}
