package conformance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// A Conn is a bare connection in Redis's protocol.
type Conn struct {
	net.Conn
	replies *bufio.Reader
	unwatch func() bool
}

// Dial opens a connection, which is closed when ctx ends.
func Dial(ctx context.Context, addr string) (*Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &Conn{conn, bufio.NewReader(conn), context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// Send writes commands in one piece.
func (c *Conn) Send(commands ...Command) error {
	var encoded strings.Builder
	for _, command := range commands {
		encoded.WriteString(bulks(command...).String())
	}
	_, err := io.WriteString(c, encoded.String())
	return err
}

// Receive reads the next reply.
func (c *Conn) Receive() (Reply, error) { return ReadReply(c.replies) }

// Call pipelines commands, and reads one reply for each.
func (c *Conn) Call(commands ...Command) ([]Reply, error) {
	err := c.Send(commands...)
	replies := make([]Reply, len(commands))
	for i := 0; i < len(replies) && err == nil; i++ {
		replies[i], err = c.Receive()
	}
	return replies, err
}

// Close closes the connection, unless its context already has.
func (c *Conn) Close() error {
	if !c.unwatch() {
		return nil
	}
	return c.Conn.Close()
}

type respClient struct{ subscriber, caller *Conn }

// RESP2 is the [Driver] for version 2 of Redis's protocol.
func RESP2(ctx context.Context, addr string) (Client, error) { return dialRESP(ctx, addr) }

// RESP3 is the [Driver] for version 3. Its oracle must use it too.
func RESP3(ctx context.Context, addr string) (Client, error) {
	return dialRESP(ctx, addr, Command{"HELLO", "3"})
}

func dialRESP(ctx context.Context, addr string, greeting ...Command) (Client, error) {
	subscriber, err := greet(ctx, addr, greeting)
	if err != nil {
		return nil, err
	}
	caller, err := greet(ctx, addr, greeting)
	if err != nil {
		return nil, errors.Join(err, subscriber.Close())
	}
	return respClient{subscriber, caller}, nil
}

func greet(ctx context.Context, addr string, greeting []Command) (*Conn, error) {
	conn, err := Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	replies, err := conn.Call(greeting...)
	for _, reply := range replies {
		if strings.HasPrefix(reply.Head, "-") {
			err = fmt.Errorf("%q was refused: %s", greeting, reply.Head)
		}
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (c respClient) Call(commands []Command) ([]Reply, error) { return c.caller.Call(commands...) }

func (c respClient) Send(command Command) error { return c.subscriber.Send(command) }

func (c respClient) Receive() (Reply, error) { return c.subscriber.Receive() }

func (c respClient) Close() error { return errors.Join(c.subscriber.Close(), c.caller.Close()) }
