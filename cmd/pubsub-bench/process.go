package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const loopback = "127.0.0.1"

// freeAddress returns a loopback address on which nothing listens, and its port.
func freeAddress() (address, port string, err error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", "", err
	}
	defer listener.Close()
	address = listener.Addr().String()
	_, port, err = net.SplitHostPort(address)
	return address, port, err
}

// command prepares a child that ends with the trial, keeps its files in the
// trial's directory and takes none of the user's pubsub settings.
func (t *trial) command(path string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(t.ctx, path, arguments...)
	command.Dir = t.directory
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PUBSUB_") || strings.HasPrefix(variable, "XDG_")
	})
	command.Env = append(command.Env, "HOME="+t.directory)
	command.SysProcAttr = dieWithParent()
	return command
}

// serve starts a program as one of the trial's servers, with what --arguments
// adds, and waits until it listens on address.
func (t *trial) serve(p *program, address string, arguments ...string) error {
	path, err := t.find(t.ctx, p)
	if err != nil {
		return err
	}
	for name, more := range t.Arguments {
		if strings.EqualFold(name, p.name) {
			arguments = slices.Concat(arguments, strings.Fields(more))
		}
	}
	command := t.command(path, arguments...)
	if p == pubsubProgram {
		// A variable, so that a suite's own --data-dir prevails.
		command.Env = append(command.Env, "PUBSUB_DATA_DIR="+filepath.Join(t.directory, fmt.Sprint("data-", len(t.servers))))
	}
	return t.serveCommand(command, address)
}

// serveCommand starts a server whose CPU time and memory count as the system's,
// and waits until it listens on address.
func (t *trial) serveCommand(command *exec.Cmd, address string) error {
	if err := t.supervise(command); err != nil {
		return err
	}
	t.servers = append(t.servers, command.Process)
	return t.poll("a server on "+address, func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
}

// supervise starts a command whose exit fails the trial, with its last output as the reason.
func (t *trial) supervise(command *exec.Cmd) error {
	var output tail
	command.Stderr = &output
	if command.Stdout == nil {
		command.Stdout = &output
	}
	if err := command.Start(); err != nil {
		return err
	}
	t.spawn(func() error {
		_ = command.Wait() // ProcessState describes the exit
		return fmt.Errorf("%s ended (%s): %s", filepath.Base(command.Path), command.ProcessState, bytes.TrimSpace(output))
	})
	return nil
}

// poll waits for something that sends no signal.
func (t *trial) poll(what string, ready func() bool) error {
	for start := time.Now(); !ready(); {
		if time.Since(start) > patience {
			return fmt.Errorf("waited %s in vain for %s", patience, what)
		}
		if err := t.pause(time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-2048):]
	return len(p), nil
}
