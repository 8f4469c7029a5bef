//go:build !linux

package soak

import (
	"errors"
	"syscall"
)

const freezeSignal, thawSignal syscall.Signal = 0, 0

func childAttributes() (*syscall.SysProcAttr, error) { return nil, errors.New("the soak needs Linux") }
