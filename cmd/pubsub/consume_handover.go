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
	// pieceBytes fit in any pipe that has room.
	pieceBytes = 4096

	// Nothing wakes a writer when a pipe has been read, so it looks this often.
	firstLook, lastLook = 20 * time.Microsecond, 20 * time.Millisecond
)

var errUnread = errors.New("what was left unread in the pipe stays in the durable")

// A handover prints a durable's messages, and tells when they are out of our hands: once
// written, and then synced to a file or read from a pipe that can be watched.
type handover struct {
	file, pipe bool
	overdue    atomic.Bool  // a signal's grace is over
	written    atomic.Int64 // bytes
	lines      atomic.Int64 // that message has returned for

	mu      sync.Mutex
	printer *printer
}

// newHandover takes a context that ends at a signal.
func newHandover(ctx context.Context, f format) *handover {
	h := &handover{printer: newPrinter(f)}
	context.AfterFunc(ctx, func() { time.AfterFunc(signalGrace, func() { h.overdue.Store(true) }) })
	if info, err := os.Stdout.Stat(); err == nil { // or else writing fails too
		h.file, h.pipe = info.Mode().IsRegular(), canWatchPipes && info.Mode()&os.ModeNamedPipe != 0
	}
	h.printer.out.Reset(h)
	return h
}

// Write is for the printer. It gives a pipe only what there is room for, since a signal
// does not end a write that has blocked.
func (h *handover) Write(data []byte) (written int, err error) {
	if !h.pipe {
		return os.Stdout.Write(data)
	}
	for written < len(data) && err == nil {
		if awaitRoom(os.Stdout, lastLook) {
			var n int
			n, err = os.Stdout.Write(data[written:min(written+pieceBytes, len(data))])
			written += n
			h.written.Add(int64(n))
		} else if h.overdue.Load() {
			err = errUnread
		}
	}
	return written, err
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
	end := h.written.Load()
	for pause, gone := firstLook, false; ; pause = min(pause+pause/4, lastLook) {
		written := h.written.Load() // first, so that a write meanwhile cannot pass for a read
		unread, err := unreadBytes(os.Stdout)
		if err != nil || written-unread >= end {
			return err
		}
		if gone || h.overdue.Load() {
			return errUnread
		}
		gone = awaitHangUp(os.Stdout, pause)
	}
}
