package console

import "slices"

// maxRows is the most rows in one table of the page.
const maxRows = 25

// A table is the first rows of a longer list.
type table[T any] struct {
	Rows []T `json:"rows"`
	// Total is the length of the whole list.
	Total int `json:"total"`
}

func newTable[T any]() table[T] { return table[T]{Rows: make([]T, 0, maxRows+1)} }

// add keeps row if it is among the first in order, so that a list of any length
// takes one pass and no more memory.
func (t *table[T]) add(row T, order func(a, b T) int) {
	t.Total++
	if len(t.Rows) == maxRows && order(row, t.Rows[maxRows-1]) >= 0 {
		return
	}
	place, _ := slices.BinarySearchFunc(t.Rows, row, order)
	t.Rows = slices.Insert(t.Rows, place, row)
	t.Rows = t.Rows[:min(len(t.Rows), maxRows)]
}
