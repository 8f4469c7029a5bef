package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const canWatchPipes = true

func unreadBytes(pipe *os.File) (int64, error) {
	count, err := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return int64(count), err
}

// awaitHangUp reports whether a pipe has lost its last reader within patience.
func awaitHangUp(pipe *os.File, patience time.Duration) bool { return pollPipe(pipe, 0, patience) }

// awaitRoom reports whether, within patience, a write of pieceBytes would not block.
func awaitRoom(pipe *os.File, patience time.Duration) bool {
	return pollPipe(pipe, unix.POLLOUT, patience)
}

func pollPipe(pipe *os.File, events int16, patience time.Duration) bool {
	ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(pipe.Fd()), Events: events}}, new(unix.NsecToTimespec(int64(patience))), nil)
	return ready > 0
}
