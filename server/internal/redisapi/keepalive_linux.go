package redisapi

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// setUserTimeout limits how long the peer may take none of what is sent to it, a
// case that keepalive probes do not cover.
func setUserTimeout(socket net.Conn, timeout time.Duration) {
	control(socket, func(descriptor int) {
		_ = unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
	})
}

// unsentBytes is what the kernel has yet to get to the peer.
func unsentBytes(socket net.Conn) (count int) {
	control(socket, func(descriptor int) { count, _ = unix.IoctlGetInt(descriptor, unix.SIOCOUTQ) })
	return count
}

// control calls use, unless the socket is closed or is not TCP.
func control(socket net.Conn, use func(descriptor int)) {
	if tcp, ok := socket.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(descriptor uintptr) { use(int(descriptor)) })
		}
	}
}
