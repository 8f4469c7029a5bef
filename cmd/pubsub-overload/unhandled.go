//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/rawgrpc"
)

// untilClosed runs count clients at once, each of which may fail or be kept waiting,
// until the server has closed one and they have had a little longer.
func untilClosed(ctx context.Context, t trial, count int, client func(context.Context) error) error {
	ctx, hangUp := context.WithCancel(ctx)
	var clients errgroup.Group
	defer func() { hangUp(); _ = clients.Wait() }()
	for range count {
		clients.Go(func() error { return client(ctx) })
	}
	start := time.Now()
	err := poll(ctx, func() bool { return strings.Contains(t.Log(), "unhandled requests") })
	atMost(t.report, "time until the first is closed", since(start), span(15*time.Second))
	pause(ctx, 3*time.Second)
	return err
}

// dialThin keeps what a client has yet to send out of the kernel, which on loopback is
// the server's too.
func (p *process) dialThin(ctx context.Context, protocol string) (net.Conn, error) {
	conn, err := p.dial(ctx, protocol)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetWriteBuffer(64 * kib)
}

// A halfSent load starts requests of 4 MiB, and holds back the last byte of each.
type halfSent struct{ connections, streams int }

func (load halfSent) run(ctx context.Context, t trial) error {
	request := append(binary.BigEndian.AppendUint32([]byte{0}, 4*mib), make([]byte, 4*mib-1)...)
	return untilClosed(ctx, t, max(t.scaled(load.connections), 1), func(ctx context.Context) error {
		socket, err := t.dialThin(ctx, "grpc")
		if err != nil {
			return err
		}
		conn, err := rawgrpc.Greet(socket)
		if err != nil {
			return err
		}
		// A stream's window is 1 MiB, until the server has read how long its request is.
		const together = 50
		for opened := 0; opened < load.streams; opened += together {
			streams := make([]uint32, min(together, load.streams))
			for i := range streams {
				if streams[i], err = conn.Call(pubsubv1.PubSub_Publish_FullMethodName); err != nil {
					return err
				}
				_ = conn.Send(streams[i], request[:kib]) // the next write tells if it failed
			}
			pause(ctx, 5*pollEvery)
			for _, stream := range streams {
				_ = conn.Send(stream, request[kib:])
			}
		}
		return nil
	})
}

func leaveRedisCommandsHalfSent(ctx context.Context, t trial) error {
	command := fmt.Appendf(nil, "*2\r\n$4\r\nECHO\r\n$%d\r\n%s", 4*mib-kib, make([]byte, 4*mib-kib))
	return untilClosed(ctx, t, t.scaled(1000), func(ctx context.Context) error {
		conn, err := t.dialThin(ctx, "redis")
		if err == nil {
			_, err = conn.Write(command)
		}
		return err
	})
}

// publishLargeAtOnce is honest clients that together send far more than the server will
// hold. All must be served.
func publishLargeAtOnce(ctx context.Context, t trial) error {
	request := &pubsubv1.PublishRequest{Channel: "nobody", Payload: make([]byte, mib)}
	var calls errgroup.Group
	for range t.scaled(1000) {
		stub := t.stub(ctx)
		for range 2 {
			calls.Go(func() error {
				_, err := stub.Publish(ctx, request)
				return err
			})
		}
	}
	return calls.Wait()
}
