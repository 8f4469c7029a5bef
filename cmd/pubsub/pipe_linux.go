package main

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func isWatchablePipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

func unreadBytes(pipe *os.File) (int64, error) {
	count, err := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return int64(count), err
}

// awaitHangUp reports whether a pipe has lost its last reader within patience.
func awaitHangUp(pipe *os.File, patience time.Duration) bool {
	ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(pipe.Fd())}}, new(unix.NsecToTimespec(int64(patience))), nil)
	return ready > 0
}
