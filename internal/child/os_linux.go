package child

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The signals that halt a process and let it go on.
const (
	Freeze = syscall.SIGSTOP
	Thaw   = syscall.SIGCONT
)

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// CPUTime reads a process's CPU clock: all threads, user and system, in
// nanoseconds, where /proc counts in hundredths of a second.
func CPUTime(pid int) (time.Duration, error) {
	clock := ^int32(pid)<<3 | 2 // what clock_getcpuclockid(3) returns
	var spent unix.Timespec
	if err := unix.ClockGettime(clock, &spent); err != nil {
		return 0, fmt.Errorf("reading the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(spent.Nano()), nil
}

// Memory returns a process's resident bytes, now and at their peak.
func Memory(pid int) (resident, peak int64, err error) {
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
