package redisapi

import (
	"net"
	"syscall"
	"time"
)

// setUserTimeout limits how long the peer may take none of what is sent to it, a
// case that keepalive probes do not cover.
func setUserTimeout(socket net.Conn, timeout time.Duration) {
	const tcpUserTimeout = 0x12 // package syscall names it on some architectures only
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) {
			_ = syscall.SetsockoptInt(int(descriptor), syscall.IPPROTO_TCP, tcpUserTimeout, int(timeout.Milliseconds()))
		})
	}
}
