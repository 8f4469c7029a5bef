//go:build !linux

package main

import (
	"errors"
	"os"
	"syscall"
	"time"
)

var errNeedsLinux = errors.New("measuring a server's CPU time and memory needs Linux")

func cpuTime(int) (time.Duration, error)           { return 0, errNeedsLinux }
func memory(int) (resident, peak int64, err error) { return 0, 0, errNeedsLinux }
func dieWithParent() *syscall.SysProcAttr          { return nil }
func newMetronome(time.Duration) (*os.File, error) { return nil, errNeedsLinux }
