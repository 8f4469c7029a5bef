//go:build !linux

package redisapi

import "net"

// A direct has no shortcut on this system, and leaves all writing to a sender.
type direct struct{ net.Conn }

func newDirect(conn net.Conn) *direct { return &direct{conn} }

func (*direct) tryWrite([]byte) int { return 0 }
