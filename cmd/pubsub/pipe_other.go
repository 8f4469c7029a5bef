//go:build !linux

package main

import (
	"errors"
	"os"
	"time"
)

// Only Linux tells the writer of a pipe how much is unread.
const canWatchPipes = false

func unreadBytes(*os.File) (int64, error)      { return 0, errors.ErrUnsupported }
func awaitHangUp(*os.File, time.Duration) bool { return false }
func awaitRoom(*os.File, time.Duration) bool   { return true }
