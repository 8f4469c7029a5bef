package main

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/client"
)

const (
	// singleLines go into a pipe one at a time. A reader such as head takes all that is
	// there and drops what it does not want; one that wants this many is likely to stay.
	singleLines = 1000
	// signalGrace is how long after a signal a pipe may go unread.
	signalGrace = time.Second

	// Nothing wakes a writer when a pipe has been read, so it looks this often.
	firstLook, lastLook = 20 * time.Microsecond, 20 * time.Millisecond
)

var errUnread = errors.New("what was left unread in the pipe stays in the durable")

// A handover prints a durable's messages, and tells when they are out of our hands: once
// written, and then synced to a file or read from a pipe that can be watched.
type handover struct {
	ctx        context.Context // ends at a signal
	file, pipe bool
	written    atomic.Int64 // bytes
	lines      atomic.Int64 // that message has returned for

	mu      sync.Mutex
	printer *printer
}

func newHandover(ctx context.Context, f format) *handover {
	h := &handover{ctx: ctx, printer: newPrinter(f)}
	if info, err := os.Stdout.Stat(); err == nil { // or else writing fails too
		h.file, h.pipe = info.Mode().IsRegular(), canWatchPipes && info.Mode()&os.ModeNamedPipe != 0
	}
	h.printer.out.Reset(h)
	return h
}

// Write is for the printer.
func (h *handover) Write(data []byte) (int, error) {
	n, err := os.Stdout.Write(data)
	h.written.Add(int64(n))
	return n, err
}

func (h *handover) message(m *client.Message) error {
	h.mu.Lock()
	h.printer.message(m)
	h.mu.Unlock()
	if h.pipe && h.lines.Load() < singleLines {
		if err := h.deliver(); err != nil {
			return err
		}
	}
	h.lines.Add(1)
	return nil
}

// flush hands over every line that message has returned for.
func (h *handover) flush() error {
	if h.pipe && h.lines.Load() <= singleLines {
		return nil
	}
	return h.deliver()
}

func (h *handover) write() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.printer.flush()
}

// deliver hands over all that has been printed.
func (h *handover) deliver() error {
	switch err := h.write(); {
	case err != nil:
		return err
	case h.file:
		return os.Stdout.Sync()
	case h.pipe:
		return h.awaitReader()
	}
	return nil
}

// awaitReader waits until what has been written so far has left the pipe.
func (h *handover) awaitReader() error {
	end, lastCall := h.written.Load(), time.Now().Add(signalGrace)
	for pause, gone := firstLook, false; ; pause = min(pause+pause/4, lastLook) {
		written := h.written.Load() // first, so that a write meanwhile cannot pass for a read
		unread, err := unreadBytes(os.Stdout)
		switch {
		case err != nil || written-unread >= end:
			return err
		case h.ctx.Err() == nil:
			lastCall = time.Now().Add(signalGrace)
		case time.Now().After(lastCall):
			return errUnread
		}
		if gone {
			return errUnread
		}
		gone = awaitHangUp(os.Stdout, pause)
	}
}
