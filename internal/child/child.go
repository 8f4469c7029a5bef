// Package child runs the servers that the benchmark, the soak and the overload test
// put under load, each as a process that cannot outlive them.
package child

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

const pollEvery = 10 * time.Millisecond

var servingLine = regexp.MustCompile(`msg=serving protocol=(\w+) address=(\S+)`)

// Command prepares a child that is killed when ctx or its parent ends, and that Ctrl-C
// does not reach. It has no environment, and so none of the user's settings.
func Command(ctx context.Context, program string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, arguments...)
	command.Env, command.SysProcAttr = []string{}, attributes()
	return command
}

// A Process is a child that has been started.
type Process struct {
	command  *exec.Cmd
	log      string
	logStart int64 // where its own lines begin
	exited   chan struct{}
}

// Start runs a command, and appends to the file log whatever output it has no other use for.
func Start(command *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p := &Process{command: command, log: log, exited: make(chan struct{})}
	if p.logStart, err = file.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	if command.Stderr = file; command.Stdout == nil {
		command.Stdout = file
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = command.Wait() // ProcessState describes the exit
	}()
	return p, nil
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Wait returns how the process has ended, once it has.
func (p *Process) Wait() *os.ProcessState {
	<-p.exited
	return p.command.ProcessState
}

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Stop sends a signal, and returns how the process has ended, or nil if ctx did first.
func (p *Process) Stop(ctx context.Context, signal syscall.Signal) *os.ProcessState {
	p.Signal(signal)
	select {
	case <-p.exited:
		return p.Wait()
	case <-ctx.Done():
		return nil
	}
}

// Log returns the whole lines that the process has written.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log) // one that is missing holds no line
	log = log[min(p.logStart, int64(len(log))):]
	return string(log[:bytes.LastIndexByte(log, '\n')+1])
}

// Await waits until the log has count matches of a pattern, and returns them all.
func (p *Process) Await(ctx context.Context, pattern *regexp.Regexp, count int) ([][]string, error) {
	var failure error
	for {
		if matches := pattern.FindAllStringSubmatch(p.Log(), -1); len(matches) >= count {
			return matches, nil
		} else if failure != nil {
			return nil, fmt.Errorf("waiting for %q in %s: %w", pattern, p.log, failure)
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			failure = context.Cause(ctx)
		case <-p.exited:
			failure = fmt.Errorf("%s has ended (%s)", filepath.Base(p.command.Path), p.Wait())
		}
	}
}

// Addresses waits until `pubsub serve` has count listeners, and returns them by protocol.
func (p *Process) Addresses(ctx context.Context, count int) (map[string]string, error) {
	lines, err := p.Await(ctx, servingLine, count)
	addresses := map[string]string{}
	for _, line := range lines {
		addresses[line[1]] = line[2]
	}
	return addresses, err
}

// FreeAddresses returns loopback addresses below the ports that the kernel hands out,
// so that they are still free when a server comes to them, or comes back.
func FreeAddresses(count int) (addresses []string, err error) {
	for range 100 * count {
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20000+rand.IntN(12000))); err != nil {
			continue
		}
		defer listener.Close()
		if addresses = append(addresses, listener.Addr().String()); len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, fmt.Errorf("finding free ports: %w", err)
}
