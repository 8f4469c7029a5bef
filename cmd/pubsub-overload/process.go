//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/pubsub/pubsub/internal/child"
)

const pollEvery = 20 * time.Millisecond

var fatalLine = regexp.MustCompile(`(?m)^(panic:|fatal error:|pubsub: error:|.*level=ERROR).*`)

// A process is a running server.
type process struct {
	*child.Process
	addresses map[string]string // by protocol
}

// withServer runs work against a new server. If the server passes a cap it is killed;
// then, or if it exits, work's context ends.
func withServer(ctx context.Context, o *options, work func(context.Context, *process) error) error {
	directory, err := os.MkdirTemp("", "pubsub-overload-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)

	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithTimeoutCause(ctx, o.MaxTime, fmt.Errorf("the server was killed at the cap of %s", o.MaxTime))
	defer cancel()
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)

	const anyPort = "127.0.0.1:0"
	started, err := child.Start(child.Command(ctx, o.Server, "serve", "--data-dir", filepath.Join(directory, "data"),
		"--listen", anyPort, "--redis-listen", anyPort, "--http-listen", anyPort), filepath.Join(directory, "log"))
	if err != nil {
		return err
	}
	p := &process{Process: started}
	watchers.Go(func() {
		if state := p.Wait(); !state.Success() {
			kill(fmt.Errorf("the server ended with %s: %.300s", state, fatalLine.FindString(p.Log())))
		}
	})
	watchers.Go(func() {
		if poll(ctx, func() bool { return p.peak() > size(o.MaxMemory*mib) }) == nil {
			kill(fmt.Errorf("the server was killed at the cap of %d MiB", o.MaxMemory))
		}
	})

	if p.addresses, err = p.Addresses(ctx, 3); err == nil {
		err = work(ctx, p)
	}
	if err != nil {
		pause(ctx, 10*pollEvery) // a client may notice a crash first
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// poll waits until done says so.
func poll(ctx context.Context, done func() bool) error {
	for ; ctx.Err() == nil; pause(ctx, pollEvery) {
		if done() {
			return nil
		}
	}
	return context.Cause(ctx)
}

// numberAfter reads the number that follows label in text.
func numberAfter(text []byte, label string) (number float64, err error) {
	_, rest, _ := strings.Cut(string(text), "\n"+label)
	if _, err := fmt.Sscan(rest, &number); err != nil {
		return 0, fmt.Errorf("reading %s: %w", label, err)
	}
	return number, nil
}

// peak is the most resident memory so far. It is zero once the server has exited,
// which withServer reports.
func (p *process) peak() size {
	_, peak, _ := child.Memory(p.Pid())
	return size(peak)
}

// cpu is the processor time so far, or likewise zero.
func (p *process) cpu() span {
	spent, _ := child.CPUTime(p.Pid())
	return span(spent)
}

// metrics returns the values of some of the server's metrics.
func (p *process) metrics(ctx context.Context, names ...string) (values []float64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.addresses["http"]+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	for _, name := range names {
		value, missing := numberAfter(page, name+" ")
		values, err = append(values, value), errors.Join(err, missing)
	}
	return values, err
}
