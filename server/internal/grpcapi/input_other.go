//go:build !unix

package grpcapi

import (
	"bufio"
	"net"

	"github.com/pubsub/pubsub/server/internal/intake"
)

func newInput(conn net.Conn, _ *intake.Account) bufferedReader {
	return bufio.NewReaderSize(conn, intake.Allowance)
}
