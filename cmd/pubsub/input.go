package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// eachLine calls use with each line of input as soon as it is whole, without its
// LF or CRLF. The line is valid only during the call. Unlike bufio.Scanner, it
// never passes off a line that an error cut short as a whole one.
func eachLine(input io.Reader, use func(line []byte) error) error {
	lines := bufio.NewReaderSize(input, maxInput)
	// Looking for a byte order mark waits for three bytes, which would hold up a
	// short first line. Every mark starts with one of the highest bytes.
	first, err := lines.Peek(1)
	if err == nil && first[0] >= 0xEF {
		lines = bufio.NewReaderSize(transform.NewReader(lines, unicode.BOMOverride(transform.Nop)), maxInput)
	}

	for number := 1; err == nil; number++ {
		var line []byte
		line, err = lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("line %d %w", number, errInputTooLarge)
		}
		if err == nil || errors.Is(err, io.EOF) && len(line) > 0 {
			if err := use(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// interruptible is a reader that gives up when ctx ends. Nothing portable can
// cancel a read of standard input, so that read is left to end with the process,
// and the caller must not use its buffer again.
type interruptible struct {
	ctx    context.Context
	source io.Reader
}

func (r interruptible) Read(buffer []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = r.source.Read(buffer)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-r.ctx.Done():
		return 0, context.Cause(r.ctx)
	}
}
