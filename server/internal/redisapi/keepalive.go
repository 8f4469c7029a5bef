package redisapi

import (
	"net"
	"time"
)

// A client that has vanished is dropped within twice userTimeout: at worst, a
// message is sent just before the probes would have given up.
const (
	probeAfter  = 15 * time.Second
	probeEvery  = 5 * time.Second
	probes      = 3
	userTimeout = probeAfter + probes*probeEvery
)

// detectLoss has the kernel notice a peer that is gone. It can fail only on a
// socket that is already broken, as the next read will report.
func detectLoss(socket net.Conn) {
	if tcp, ok := socket.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: probeAfter, Interval: probeEvery, Count: probes})
	}
	setUserTimeout(socket, userTimeout)
}
