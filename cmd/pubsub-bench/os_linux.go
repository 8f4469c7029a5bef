package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime reads a process's CPU clock: all threads, user and system, in
// nanoseconds, where /proc counts in hundredths of a second.
func cpuTime(pid int) (time.Duration, error) {
	clock := ^int32(pid)<<3 | 2 // what clock_getcpuclockid(3) returns
	var spent unix.Timespec
	if err := unix.ClockGettime(clock, &spent); err != nil {
		return 0, fmt.Errorf("reading the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(spent.Nano()), nil
}

// memory returns a process's resident bytes, now and at their peak.
func memory(pid int) (resident, peak int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, 0, err
	}
	read := func(field string, kibibytes *int64) error {
		_, rest, _ := strings.Cut(string(status), field)
		_, err := fmt.Sscan(rest, kibibytes)
		return err
	}
	if err := errors.Join(read("VmRSS:", &resident), read("VmHWM:", &peak)); err != nil {
		return 0, 0, fmt.Errorf("reading the memory of process %d: %w", pid, err)
	}
	return resident << 10, peak << 10, nil
}

// dieWithParent keeps a killed harness from leaving servers behind.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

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
