package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

func init() {
	register("cli", suite{
		about: "Lines from the standard input of `pubsub publish` to the standard output of `pubsub subscribe`, through pipes.",
		run: func(ctx context.Context, h *harness) error {
			b := oneToOne.throughput("lines of 128 B", []system{{pubsubServer(), cliDriver{}, subject}})
			b.shown = []*metric{peakMemory} // the clients' CPU time is spent outside the harness
			return h.run(ctx, b)
		},
	})
}

// cliDriver runs the command line. A line is as long as its payload, and starts
// with the stamp in hexadecimal, since the stamp's own bytes may be line ends.
type cliDriver struct{}

func (cliDriver) String() string { return "command line" }

func (cliDriver) caller(*trial) (call, error) { return nil, errors.ErrUnsupported }

func (cliDriver) publisher(t *trial, _ map[string]string) (publisher, error) {
	return &linePublisher{trial: t}, nil
}

// A linePublisher starts `pubsub publish` on its first message's channel, which
// must be the only one.
type linePublisher struct {
	trial *trial
	input *bufio.Writer
	line  []byte
}

func (p *linePublisher) send(channel string, payload []byte) error {
	if p.input == nil {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		defer reader.Close()
		p.input = bufio.NewWriterSize(writer, 64<<10)
		p.line = append(bytes.Repeat([]byte("x"), len(payload)), '\n')
		p.trial.closeAtEnd(writer)
		command := cli(p.trial, "publish", "--server", p.trial.publishAddress, channel)
		command.Stdin = reader
		if err := p.trial.supervise(command); err != nil {
			return err
		}
	}
	hex.Encode(p.line, payload[:stampSize])
	_, err := p.input.Write(p.line)
	return err
}

func (p *linePublisher) push() error { return p.input.Flush() }

func (d cliDriver) subscribe(t *trial, subscribers []subscriber) error {
	if len(subscribers) != 1 || subscribers[0].patterns {
		return errors.ErrUnsupported
	}
	s := subscribers[0]
	command := cli(t, slices.Concat([]string{"subscribe", "--server", t.subscribeAddress, "--output", "payload"}, s.names)...)
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := t.supervise(command); err != nil {
		return err
	}
	t.spawn(func() error {
		lines := bufio.NewScanner(output)
		lines.Buffer(make([]byte, 64<<10), 0)
		for lines.Scan() {
			line := lines.Bytes()
			if _, err := hex.Decode(line, line[:min(len(line), 2*stampSize)]); err != nil {
				return fmt.Errorf("a line was garbled: %w", err)
			}
			s.receive(line)
		}
		return lines.Err()
	})
	return awaitSubscriber(t, s.names[len(s.names)-1])
}

// cli prepares a command of the pubsub binary, which starting the server has found.
func cli(t *trial, arguments ...string) *exec.Cmd {
	return t.command(t.programs[pubsubProgram].path, arguments...)
}

// awaitSubscriber asks the server, since payload-only output shows no confirmation.
func awaitSubscriber(t *trial, channel string) error {
	c, err := pubsubDriver{}.connect(t, t.subscribeAddress)
	if err != nil {
		return err
	}
	return t.poll("a subscriber of "+channel, func() bool {
		counts, err := c.CountSubscribers(t.ctx, channel)
		return err == nil && counts[0] > 0
	})
}
