package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/pubsub/pubsub/client"
)

// maxInput is the largest request that the client sends. It bounds what is read
// for one message; the server applies its own limit on payloads.
const maxInput = 4 << 20

var errInputTooLarge = errors.New("is too large: the limit of a request is 4 MiB")

type publishCommand struct {
	connectionFlags
	File      string   `short:"f" placeholder:"PATH" help:"Publish this file as one message; - is standard input."`
	Header    []string `short:"H" sep:"none" placeholder:"KEY=VALUE" help:"Add a header to each message; may be repeated."`
	KeepEmpty bool     `help:"Publish empty and blank lines of standard input too."`

	Channel string  `arg:"" help:"Where to publish."`
	Message *string `arg:"" optional:"" help:"The payload. Without it or --file, each line of standard input is a message."`

	headers map[string]string
}

// Validate is called by kong, after parsing.
func (p *publishCommand) Validate() error {
	if p.Message != nil && p.File != "" {
		return errors.New("give a message or --file, not both")
	}
	for _, header := range p.Header {
		key, value, ok := strings.Cut(header, "=")
		if !ok {
			return fmt.Errorf("header %q is not KEY=VALUE", header)
		}
		if _, repeated := p.headers[key]; repeated {
			return fmt.Errorf("header %q is given twice", key)
		}
		if p.headers == nil {
			p.headers = make(map[string]string)
		}
		p.headers[key] = value
	}
	return nil
}

func (p *publishCommand) Run(ctx context.Context) error {
	return p.withClient(func(c *client.Client) error {
		message := client.Message{Channel: p.Channel, Headers: p.headers}
		if p.Message != nil {
			message.Payload = []byte(*p.Message)
			return publishOne(ctx, c, message)
		}
		// Input may be long in coming, and a missing server should be told at once.
		if err := checkReachable(ctx, c); err != nil {
			return err
		}
		if p.File == "" {
			return publishLines(ctx, c, message, p.KeepEmpty)
		}
		var err error
		if message.Payload, err = readPayload(ctx, p.File); err != nil {
			return err
		}
		return publishOne(ctx, c, message)
	})
}

func publishOne(ctx context.Context, c *client.Client, message client.Message) error {
	receipt, err := c.PublishMessage(ctx, message)
	if err != nil {
		return err
	}
	return printRow(strconv.Itoa(receipt.Receivers))
}

// checkReachable makes a call with no effect. A refusal is an answer too.
func checkReachable(ctx context.Context, c *client.Client) error {
	_, err := c.CountPatterns(ctx)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Reason != client.ReasonUnavailable {
		return nil
	}
	return err
}

func readPayload(ctx context.Context, path string) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	payload, err := io.ReadAll(io.LimitReader(interruptible{ctx, file}, maxInput+1))
	if len(payload) > maxInput {
		return nil, fmt.Errorf("%s %w", file.Name(), errInputTooLarge)
	}
	return payload, err
}
