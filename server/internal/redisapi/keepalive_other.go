//go:build !linux

package redisapi

import (
	"net"
	"time"
)

// setUserTimeout does nothing, for only Linux has the option.
func setUserTimeout(net.Conn, time.Duration) {}
