//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/wire"
)

// These loads are single clients that read nothing. Each asks for more than
// memoryBound, unless the server stops it first, so its own errors are expected.

// stallStreamAfterStream has streams on one connection cut, and leaves them unread.
func stallStreamAfterStream(ctx context.Context, t trial) error {
	const together = 50
	stub, payload := t.stub(ctx), make([]byte, mib)
	publisher, err := t.stub(ctx).PublishStream(ctx)
	if err != nil {
		return err
	}
	for opened := 0; opened < t.scaled(2000); opened += together {
		// Each stream's first message is its own, so that the server cannot share it.
		own := numbered("own.%d", opened, together)
		_ = each(together, func(i int) error {
			_, err := subscribe(ctx, stub, "subscribe", own[i], "flood")
			return err
		})
		for _, channel := range append(own, slices.Repeat([]string{"flood"}, 36)...) {
			if _, err := publish(publisher, []string{channel}, payload); err != nil {
				return err
			}
		}
	}
	atLeast(t.report, "times that its connection was closed", strings.Count(t.Log(), "closed a connection"), 1)
	return nil
}

// sendUnread calls send until it fails, or no call has finished for a while, on each of
// count streams. It reports how much the server took.
func sendUnread(ctx context.Context, t trial, count int, open func(context.Context) (send func() (int, error), err error)) error {
	const patience = 3 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stuck := time.AfterFunc(patience, cancel)
	defer stuck.Stop()
	var sent atomic.Int64
	stopped := make(chan struct{}, count)
	for range count {
		go func() {
			defer func() { stopped <- struct{}{} }()
			send, err := open(ctx)
			for n := 0; err == nil; stuck.Reset(patience) {
				if n, err = send(); err == nil && size(sent.Add(int64(n))) > 2*memoryBound {
					cancel()
				}
			}
		}()
	}
	for range count {
		<-stopped
	}
	taken := size(sent.Load())
	t.row(fmt.Sprintf("sent by %d streams before the server stopped them", count), taken.String(),
		fmt.Sprint("≤ ", 2*memoryBound), taken > 0 && taken <= 2*memoryBound)
	return nil
}

func leaveConfirmationsUnread(ctx context.Context, t trial) error {
	stub, name := t.stub(ctx), strings.Repeat("x", kib)
	request := command("subscribe", slices.Repeat([]string{name}, 64))
	return sendUnread(ctx, t, t.scaled(100), func(ctx context.Context) (func() (int, error), error) {
		stream, err := stub.Subscribe(ctx)
		return func() (int, error) { return 64 * kib, stream.Send(request) }, err
	})
}

func leaveReceiptsUnread(ctx context.Context, t trial) error {
	stub, payload := t.stub(ctx), make([]byte, 16*kib)
	return sendUnread(ctx, t, t.scaled(2000), func(ctx context.Context) (func() (int, error), error) {
		stream, err := stub.PublishStream(ctx)
		return func() (int, error) {
			// Messages with no channel get long receipts.
			var outbox wire.Outbox
			for range 100 {
				outbox.Add(wire.PublishSize("", nil, nil), "", nil, nil)
			}
			outbox.Add(wire.PublishSize("nobody", payload, nil), "nobody", payload, nil)
			return outbox.Size(), stream.SendMsg(outbox.Take())
		}, err
	})
}

func leaveRedisRepliesUnread(ctx context.Context, t trial) error {
	commands := strings.Repeat("ECHO "+strings.Repeat("x", kib)+"\r\nPING\r\nPUBLISH nobody hello\r\n", 64)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := t.dial(ctx, "redis")
	if err != nil {
		return err
	}
	// The server discards what follows the cut, so the writes do not fail.
	for sent := size(0); sent < size(t.scaled(int(2*memoryBound))) && err == nil; sent += size(len(commands)) {
		_, err = io.WriteString(conn, commands)
	}
	atLeast(t.report, "times that it was cut", strings.Count(t.Log(), "REASON_SLOW_CONSUMER"), 1)
	return nil
}

// leaveAnswersUnread asks for the largest page of a listing, again and again.
func leaveAnswersUnread(ctx context.Context, t trial) error {
	if err := overGRPC.join(ctx, t.process, "subscribe", numbered("%01000d", 0, 250)); err != nil {
		return err
	}
	conn := t.connect(ctx)
	for range max(t.scaled(10_000), 2000) {
		// A stream, unlike a stub's call, need not be read.
		if call, err := conn.NewStream(ctx, &grpc.StreamDesc{}, pubsubv1.PubSub_ListChannels_FullMethodName); err == nil {
			_ = call.SendMsg(&pubsubv1.ListChannelsRequest{})
			_, _ = call.Header()
		}
	}
	atLeast(t.report, "times that its connection was closed", strings.Count(t.Log(), "closed a connection"), 1)
	return nil
}
