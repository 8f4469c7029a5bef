//go:build !linux

package main

import (
	"errors"
	"os"
	"time"
)

func newMetronome(time.Duration) (*os.File, error) {
	return nil, errors.New("a fixed rate needs Linux")
}
