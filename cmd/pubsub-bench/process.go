package main

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/internal/child"
)

const loopback = "127.0.0.1"

// freeAddress returns a loopback address on which nothing listens, and its port.
func freeAddress() (address, port string, err error) {
	addresses, err := child.FreeAddresses(1)
	if err != nil {
		return "", "", err
	}
	_, port, err = net.SplitHostPort(addresses[0])
	return addresses[0], port, err
}

// command prepares a child that ends with the trial, keeps its files in the
// trial's directory and takes none of the user's pubsub settings.
func (t *trial) command(path string, arguments ...string) *exec.Cmd {
	command := child.Command(t.ctx, path, arguments...)
	command.Dir = t.directory
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PUBSUB_") || strings.HasPrefix(variable, "XDG_")
	})
	command.Env = append(command.Env, "HOME="+t.directory)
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
	process, err := child.Start(command, filepath.Join(t.directory, rand.Text()+".log"))
	if err != nil {
		return err
	}
	t.spawn(func() error {
		state, output := process.Wait(), process.Log()
		return fmt.Errorf("%s ended (%s): %s", filepath.Base(command.Path), state, strings.TrimSpace(output[max(0, len(output)-2048):]))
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
