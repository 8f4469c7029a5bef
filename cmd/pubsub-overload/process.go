//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const pollEvery = 20 * time.Millisecond

var (
	servingLine = regexp.MustCompile(`msg=serving protocol=(\w+) address=(\S+)\n`)
	fatalLine   = regexp.MustCompile(`(?m)^(panic:|fatal error:|pubsub: error:|.*level=ERROR).*`)
)

// A process is a running server.
type process struct {
	command   *exec.Cmd
	log       string
	addresses map[string]string // by protocol
	exited    chan struct{}
}

// withServer runs work against a new server. If the server passes a cap it is killed;
// then, or if it exits, work's context ends.
func withServer(ctx context.Context, o *options, work func(context.Context, *process) error) error {
	directory, err := os.MkdirTemp("", "pubsub-overload-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	log, err := os.Create(filepath.Join(directory, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithTimeoutCause(ctx, o.MaxTime, fmt.Errorf("the server was killed at the cap of %s", o.MaxTime))
	defer cancel()
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)

	const anyPort = "127.0.0.1:0"
	p := &process{log: log.Name(), addresses: map[string]string{}, exited: make(chan struct{})}
	p.command = exec.CommandContext(ctx, o.Server, "serve", "--data-dir", filepath.Join(directory, "data"),
		"--listen", anyPort, "--redis-listen", anyPort, "--http-listen", anyPort)
	p.command.Env = []string{} // none of the user's PUBSUB_ or collector settings
	p.command.Stderr = log
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.command.Start(); err != nil {
		return err
	}
	watchers.Go(func() {
		defer close(p.exited)
		if err := p.command.Wait(); err != nil {
			kill(fmt.Errorf("the server ended with %w: %.300s", err, fatalLine.FindString(p.logged())))
		}
	})
	watchers.Go(func() {
		if poll(ctx, func() bool { return p.peak() > size(o.MaxMemory*mib) }) == nil {
			kill(fmt.Errorf("the server was killed at the cap of %d MiB", o.MaxMemory))
		}
	})

	if err = poll(ctx, p.listening); err == nil {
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

func (p *process) logged() string {
	log, _ := os.ReadFile(p.log) // withServer holds it open
	return string(log)
}

func (p *process) listening() bool {
	for _, line := range servingLine.FindAllStringSubmatch(p.logged(), -1) {
		p.addresses[line[1]] = line[2]
	}
	return len(p.addresses) == 3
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
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	kibibytes, _ := numberAfter(status, "VmHWM:")
	return size(kibibytes * kib)
}

// cpu is the processor time so far, or likewise zero.
func (p *process) cpu() span {
	var spent unix.Timespec
	_ = unix.ClockGettime(^int32(p.command.Process.Pid)<<3|2, &spent) // see clock_getcpuclockid(3)
	return span(spent.Nano())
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

// terminate returns how long the server took to obey SIGTERM.
func (p *process) terminate() (span, error) {
	start := time.Now()
	err := p.command.Process.Signal(syscall.SIGTERM)
	<-p.exited
	return since(start), err
}
