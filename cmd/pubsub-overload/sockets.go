//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// staySilent makes connections to every listener that send nothing. A Redis client
// may do that for good; the others are closed.
func staySilent(ctx context.Context, t trial) error {
	var last []io.Reader
	for protocol := range t.addresses {
		for i := t.scaled(3000); i > 0; i-- {
			conn, err := t.dial(ctx, protocol)
			if err != nil {
				return err
			}
			if i == 1 && protocol != "redis" {
				last = append(last, conn)
			}
		}
	}
	start := time.Now()
	_, err := io.Copy(io.Discard, io.MultiReader(last...))
	atMost(t.report, fmt.Sprintf("time to close %d silent gRPC and HTTP connections", 2*t.scaled(3000)), since(start), span(15*time.Second))
	return err
}

// exhaustDescriptors takes every descriptor that the server will give to connections,
// while a durable's store needs new files.
func exhaustDescriptors(ctx context.Context, t trial) error {
	const limit, storedMiB = 512, 200
	conn := t.connect(ctx)
	durable := &pubsubv1.Durable{Name: "kept", Channels: []string{"kept"}}
	if _, err := pubsubv1.NewDurablesClient(conn).PutDurable(ctx, &pubsubv1.PutDurableRequest{Durable: durable}); err != nil {
		return err
	}
	if err := unix.Prlimit(t.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		return err
	}
	crowded, leave := context.WithCancel(ctx)
	defer leave()
	for protocol := range t.addresses {
		for range limit {
			if _, err := t.dial(crowded, protocol); err != nil {
				return err
			}
		}
	}

	stored, request := 0, &pubsubv1.PublishRequest{Channel: "kept", Payload: make([]byte, mib)}
	for range storedMiB {
		response, err := pubsubv1.NewPubSubClient(conn).Publish(ctx, request)
		if err != nil {
			return err
		}
		stored += int(response.GetStored())
	}
	atLeast(t.report, fmt.Sprintf("MiB stored with %d sockets against a limit of %d", 3*limit, limit), stored, storedMiB)

	leave()
	start := time.Now()
	err := poll(ctx, func() bool {
		names := []string{"again"}
		return overGRPC.join(ctx, t.process, "subscribe", names) == nil && overRedis.join(ctx, t.process, "subscribe", names) == nil
	})
	atMost(t.report, "time until both protocols accept again", since(start), longestWait)
	return err
}
