package bufpool_test

import (
	"testing"

	"github.com/pubsub/pubsub/internal/bufpool"
)

const largestClass = 8 << 20

func TestClassesAreFourToAPowerOfTwo(t *testing.T) {
	previous := -1
	for power := bufpool.MinSize; power <= largestClass; power *= 2 {
		for class := power; class < 2*power && class <= largestClass; class += power / 4 {
			// Recycling each buffer shows up a class that shares another's pool.
			for _, length := range []int{previous + 1, class, class - 1} {
				buffer := bufpool.Get(length)
				if len(*buffer) != length || cap(*buffer) != class {
					t.Errorf("Get(%d) has length %d and capacity %d, want capacity %d", length, len(*buffer), cap(*buffer), class)
				}
				bufpool.Put(buffer)
			}
			previous = class
		}
	}
}

func TestBufferOfNoClassIsNotRecycled(t *testing.T) {
	for capacity, expected := range map[int]int{0: 2048, 100: 2048, 2049: 2560, largestClass + 1: largestClass + 1} {
		odd := make([]byte, 0, capacity)
		bufpool.Put(&odd)
		if got := bufpool.Get(capacity); got == &odd || len(*got) != capacity || cap(*got) != expected {
			t.Errorf("Get(%d) has length %d and capacity %d, want a new buffer of capacity %d", capacity, len(*got), cap(*got), expected)
		}
	}
}

func TestBufferIsRecycledWithoutZeroing(t *testing.T) {
	// A sync.Pool may drop any one item, and does so on purpose under the race detector.
	for range 100 {
		buffer := bufpool.Get(5000)
		(*buffer)[4999] = 7
		*buffer = (*buffer)[:0]
		bufpool.Put(buffer)
		if again := bufpool.Get(5001); (*again)[4999] == 7 {
			return
		}
	}
	t.Error("no buffer came back")
}
