//go:build !linux

package child

import (
	"errors"
	"syscall"
	"time"
)

var errNeedsLinux = errors.New("measuring a server's CPU time and memory needs Linux")

// Freeze and Thaw do nothing here.
const (
	Freeze syscall.Signal = 0
	Thaw   syscall.Signal = 0
)

func attributes() *syscall.SysProcAttr { return nil }

// CPUTime needs Linux.
func CPUTime(int) (time.Duration, error) { return 0, errNeedsLinux }

// Memory needs Linux.
func Memory(int) (resident, peak int64, err error) { return 0, 0, errNeedsLinux }
