package direct

import (
	"errors"
	"math"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	// maxCallBytes keeps a call short, since the collector cannot stop the world during one.
	maxCallBytes = 256 << 10
	// timeSlice is how long the runtime lets a goroutine run before it preempts it.
	timeSlice = 10 * time.Millisecond
)

// The monitor preempts goroutines, and polls the network when all threads are busy. Once
// a process is idle it sleeps until the next timer or ordinary system call, so it would
// miss work that a direct call brought in. Calls are therefore direct only while a timer
// is due within a time slice. The one that sets the timer is ordinary.
var (
	timerSet atomic.Bool
	timer    = time.AfterFunc(math.MaxInt64, func() { timerSet.Store(false) })
)

func monitorWillWake() bool {
	if timerSet.Load() {
		return true
	}
	if timerSet.CompareAndSwap(false, true) {
		timer.Reset(timeSlice)
	}
	return false
}

// call reads or writes a socket that does not block. The count is 0 after an error.
func call(trap, descriptor uintptr, data []byte) (int, error) {
	data = data[:min(len(data), maxCallBytes)]
	for {
		n, err := callOnce(trap, descriptor, data)
		if err == nil {
			return n, nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
	}
}

func callOnce(trap, descriptor uintptr, data []byte) (int, error) {
	switch {
	case !raceDetector && monitorWillWake():
		n, _, errno := syscall.RawSyscall(trap, descriptor, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
		if errno != 0 {
			return 0, errno
		}
		return int(n), nil
	case trap == syscall.SYS_READ:
		return syscall.Read(int(descriptor), data)
	}
	return syscall.Write(int(descriptor), data)
}

func wouldBlock(err error) bool { return errors.Is(err, syscall.EAGAIN) }
