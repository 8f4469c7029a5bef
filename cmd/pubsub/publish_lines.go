package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/pubsub/pubsub/client"
)

const progressInterval = 200 * time.Millisecond

// publishLines publishes each line of standard input as the payload of message,
// without waiting for answers, and prints the sum of the receivers.
func publishLines(ctx context.Context, c *client.Client, message client.Message, keepEmpty bool) error {
	// A signal stops the reading, but what has been read is still seen through.
	publisher := c.Publisher(context.WithoutCancel(ctx))
	typed := isTerminal(os.Stdin)
	if typed {
		notef("each line that you type is a message; end with Ctrl-D")
	}
	showProgress := isTerminal(os.Stderr) && !typed

	var sent, skipped int
	var warned bool
	finished := make(chan struct{})
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(finished)
		return eachLine(interruptible{reading, os.Stdin}, func(line []byte) error {
			if len(bytes.Trim(line, " \t")) == 0 && !keepEmpty {
				skipped++
				return nil
			}
			sent++
			// It may be an old Mac's line end or a log's progress bar: do not guess.
			if !warned && bytes.IndexByte(line, '\r') >= 0 {
				warned = true
				notef("line %d has a carriage return inside it, which is kept: only LF and CRLF end a line", sent+skipped)
			}
			message.Payload = line
			return publisher.Send(message)
		})
	})
	group.Go(func() error { return watch(publisher, finished, showProgress) })
	err := cmp.Or(group.Wait(), reportRefusals(publisher.Close()))

	if skipped > 0 {
		notef("empty lines skipped: %d (--keep-empty publishes them)", skipped)
	}
	published, receivers := publisher.Totals()
	tally := fmt.Sprintf("the server acknowledged %d of the %d messages read", published, sent)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w\n%s", errInterrupted, tally)
	case err != nil:
		return fmt.Errorf("%w\n%s", err, tally)
	case published < sent:
		return errors.New(tally)
	case showProgress:
		notef("published %s messages", humanize.Comma(int64(published)))
	}
	return printRow(strconv.Itoa(receivers))
}

// watch reports on a publisher until finished is closed, so that a failure shows
// even while the input is quiet.
func watch(publisher *client.Publisher, finished <-chan struct{}, showProgress bool) error {
	started := time.Now()
	ticks := time.Tick(progressInterval)
	for {
		select {
		case <-finished:
			return nil
		case <-ticks:
		}
		if err := reportRefusals(publisher.Flush()); err != nil {
			return err
		}
		if showProgress {
			published, _ := publisher.Totals()
			rate := float64(published) / time.Since(started).Seconds()
			fmt.Fprintf(os.Stderr, "%s%s messages, %s a second", clearLine, humanize.Comma(int64(published)), humanize.Comma(int64(rate)))
		}
	}
}

// reportRefusals prints the error of a flush if it is about single messages,
// which do not stop the others. It returns any other error.
func reportRefusals(err error) error {
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Position > 0 {
		notef("%v", err)
		return nil
	}
	return err
}
