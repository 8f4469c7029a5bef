//go:build !unix

package server

import (
	"log/slog"
	"net"
)

// spareDescriptors has nothing to do where files and sockets share no limit.
func spareDescriptors(listener net.Listener, _ *slog.Logger) net.Listener { return listener }
