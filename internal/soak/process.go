package soak

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"
)

// A process is a server that can be stopped and started again, by one goroutine at a
// time. All of its lives share one log.
type process struct {
	name, log string
	arguments []string // the program first
	incident  func(format string, args ...any)

	command  *exec.Cmd
	exited   chan struct{}
	stopping atomic.Bool
	logStart int64 // where this life's lines begin
}

func (p *process) start() error {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if p.logStart, err = log.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	command := exec.Command(p.arguments[0], p.arguments[1:]...)
	command.Stdout, command.Stderr = log, log
	command.Env = []string{} // none of the user's PUBSUB_ settings
	if command.SysProcAttr, err = childAttributes(); err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.command, p.exited = command, exited
	p.stopping.Store(false)
	go func() {
		defer close(exited)
		if _ = command.Wait(); !p.stopping.Load() {
			p.incident("%s ended by itself (%s)", p.name, command.ProcessState)
		}
	}()
	return nil
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal) // an early exit has been reported
}

func (p *process) kill() {
	if p.command != nil {
		p.stopping.Store(true)
		p.signal(syscall.SIGKILL)
		<-p.exited
	}
}

func (p *process) terminate(ctx context.Context) {
	p.stopping.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if !p.command.ProcessState.Success() {
			p.incident("%s answered SIGTERM with %s", p.name, p.command.ProcessState)
		}
	case <-time.After(patience):
		p.incident("%s outlived SIGTERM by %s", p.name, patience)
		p.signal(syscall.SIGQUIT) // for its goroutines' stacks, in the log
		sleep(ctx, time.Second)
	case <-ctx.Done():
	}
	p.kill()
}

// logged returns the matches of a pattern in this life's log.
func (p *process) logged(pattern *regexp.Regexp) [][]string {
	log, _ := os.ReadFile(p.log) // one that is missing holds no match
	log = log[min(p.logStart, int64(len(log))):]
	return pattern.FindAllStringSubmatch(string(log[:bytes.LastIndexByte(log, '\n')+1]), -1)
}

// await waits until this life's log has count matches of a pattern.
func (p *process) await(ctx context.Context, pattern *regexp.Regexp, count int) (matches [][]string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err = retry(ctx, "waiting for "+p.name, func(context.Context) error {
		select {
		case <-p.exited:
			cancel()
		default:
		}
		if matches = p.logged(pattern); len(matches) < count {
			return fmt.Errorf("%s has no line that matches %s", p.log, pattern)
		}
		return nil
	})
	return matches, err
}
