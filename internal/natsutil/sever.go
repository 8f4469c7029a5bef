package natsutil

import (
	"context"
	"net"

	"github.com/nats-io/nats.go"
)

// Severable returns an option for [nats.Connect], and a function that cuts the
// connection for good. The client holds its lock while it dials, greets or writes to
// a server that does not answer, and so neither a context nor Close can hurry it.
func Severable() (option nats.Option, sever func()) {
	ctx, sever := context.WithCancel(context.Background())
	return nats.SetCustomDialer(dialer(func(network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: nats.DefaultTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &severable{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
	})), sever
}

type dialer func(network, address string) (net.Conn, error)

func (d dialer) Dial(network, address string) (net.Conn, error) { return d(network, address) }

type severable struct {
	net.Conn
	release func() bool
}

func (c *severable) Close() error {
	c.release()
	return c.Conn.Close()
}
