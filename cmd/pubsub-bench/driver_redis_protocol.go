package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
)

// bareRedisDriver publishes through rueidis, but subscribes with the least code that
// reads RESP2. A library allocates for each delivery, which on few cores takes
// longer than any server does to fan it out.
type bareRedisDriver struct{ rueidisDriver }

func (bareRedisDriver) String() string { return "rueidis to bare RESP" }

func (bareRedisDriver) subscribe(t *trial, subscribers []subscriber) error {
	for _, s := range subscribers {
		if s.patterns || len(s.names) != 1 || len(s.headers) > 0 {
			return errors.ErrUnsupported
		}
		conn, err := net.Dial("tcp", t.subscribeAddress)
		if err != nil {
			return err
		}
		t.closeAtEnd(conn)
		channel := fmt.Sprintf("$%d\r\n%s\r\n", len(s.names[0]), s.names[0])
		if _, err := io.WriteString(conn, "*2\r\n$9\r\nSUBSCRIBE\r\n"+channel); err != nil {
			return err
		}
		from := bufio.NewReaderSize(conn, 128<<10) // as much as rueidis is given
		if err := expectBytes(from, []byte("*3\r\n$9\r\nsubscribe\r\n"+channel+":1\r\n")); err != nil {
			return err
		}
		t.spawn(func() error { return receiveBare(from, []byte("*3\r\n$7\r\nmessage\r\n"+channel+"$"), s.receive) })
	}
	return nil
}

// receiveBare reads messages that all have the same bytes before the payload's length.
func receiveBare(from *bufio.Reader, start []byte, receive func(payload []byte)) error {
	for {
		if err := expectBytes(from, start); err != nil {
			return err
		}
		line, err := from.ReadSlice('\n')
		if err != nil {
			return err
		}
		size, err := strconv.ParseUint(string(bytes.TrimSpace(line)), 10, 30)
		if err != nil {
			return err
		}
		payload, err := from.Peek(int(size) + len("\r\n"))
		if err != nil {
			return err
		}
		receive(payload[:size])
		_, _ = from.Discard(len(payload))
	}
}

func expectBytes(from *bufio.Reader, want []byte) error {
	got, err := from.Peek(len(want))
	if err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("the server sent %q, not %q", got, want)
	}
	_, err = from.Discard(len(want))
	return err
}
