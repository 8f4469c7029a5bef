//go:build !linux

package redisapi

import (
	"net"
	"time"
)

// setUserTimeout does nothing, for only Linux has the option.
func setUserTimeout(net.Conn, time.Duration) {}

// unsentBytes is likewise known only on Linux.
func unsentBytes(net.Conn) int { return 0 }
