//go:build unix

package server

import (
	"log/slog"
	"net"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// maxReservedDescriptors covers the thousand tables that the store may hold open.
const maxReservedDescriptors = 1280

// A sparingListener refuses the connections that would use the process's last
// descriptors. The store needs those to open its next file.
type sparingListener struct {
	net.Listener
	logger  *slog.Logger
	warning rate.Sometimes
}

func spareDescriptors(listener net.Listener, logger *slog.Logger) net.Listener {
	return &sparingListener{Listener: listener, logger: logger, warning: rate.Sometimes{Interval: time.Minute}}
}

func (l *sparingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		var files syscall.Rlimit
		if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
			return conn, err
		}
		// A socket gets the lowest free number, so all below it are taken.
		limit := uint64(files.Cur) //nolint:unconvert // it is signed on some systems
		reserved := min(limit/4, maxReservedDescriptors)
		if descriptorOf(conn) < limit-reserved {
			return conn, nil
		}
		_ = conn.Close()
		l.warning.Do(func() {
			l.logger.Error("refusing connections for lack of file descriptors; raise ulimit -n",
				"address", l.Addr().String(), "limit", limit, "reserved", reserved)
		})
	}
}

// descriptorOf returns zero for a connection that has none.
func descriptorOf(conn net.Conn) (number uint64) {
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(descriptor uintptr) { number = uint64(descriptor) })
		}
	}
	return number
}
