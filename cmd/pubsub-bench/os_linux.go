package main

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// newMetronome returns a file from which 8 bytes can be read at every interval.
// Go's own timers round a short wait up to a millisecond.
func newMetronome(interval time.Duration) (*os.File, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptor), "metronome")
	every := unix.NsecToTimespec(int64(interval))
	if err := unix.TimerfdSettime(descriptor, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
