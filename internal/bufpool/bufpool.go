// Package bufpool recycles byte buffers without zeroing them.
//
// Sizes are rounded up to one of four steps per power of two, so a buffer wastes
// at most a fifth of itself.
package bufpool

import (
	"math/bits"
	"sync"
)

const (
	minShift = 11
	maxShift = 23

	// MinSize is the capacity of the smallest buffer.
	MinSize = 1 << minShift
	maxSize = 1 << maxShift
)

var classes [4*(maxShift-minShift) + 1]sync.Pool

// Get returns a buffer of the given length, holding whatever its last user left.
func Get(length int) *[]byte {
	capacity := length
	if length <= maxSize {
		var class int
		class, capacity = classOf(length)
		if buffer, ok := classes[class].Get().(*[]byte); ok {
			*buffer = (*buffer)[:length]
			return buffer
		}
	}
	buffer := make([]byte, length, capacity)
	return &buffer
}

// Put recycles a buffer, which the caller must not use again. One that append
// has moved to a capacity of its own choosing is left to the collector.
func Put(buffer *[]byte) {
	if size := cap(*buffer); size <= maxSize {
		if class, capacity := classOf(size); capacity == size {
			classes[class].Put(buffer)
		}
	}
}

// classOf finds the smallest class that holds size bytes.
func classOf(size int) (class, capacity int) {
	if size <= MinSize {
		return 0, MinSize
	}
	shift := bits.Len(uint(size-1)) - 3
	steps := (size-1)>>shift + 1 // from 5 to 8
	return 4*(shift+2-minShift) + steps - 4, steps << shift
}
