package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// openTerminal returns a terminal to give to a process, and what it displays.
// Reading the latter fails once the former is closed everywhere.
func openTerminal(t *testing.T) (terminal *os.File, screen *bufio.Reader) {
	t.Helper()
	control := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	t.Cleanup(func() { control.Close() })
	if err := unix.IoctlSetPointerInt(int(control.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(int(control.Fd()), unix.TIOCGPTN)))
	return must(os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0)), bufio.NewReader(control)
}

// startOnTerminal starts a process whose two outputs share a terminal.
func (s *shell) startOnTerminal(args ...string) *process {
	s.t.Helper()
	terminal, screen := openTerminal(s.t)
	defer terminal.Close()
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = terminal, terminal
	return s.launch(cmd, screen, screen)
}

func TestPayloadsAreEscapedOnATerminal(t *testing.T) {
	sh := newShell(t)
	subscriber := sh.startOnTerminal("subscribe", "news", "-o", "payload")
	subscriber.await(subscriber.stderr, "subscribed to")
	sh.run("publish", "news", "\x1b]0;title\a\x9b").prints("1\n")
	subscriber.await(subscriber.stdout, `\u001b]0;title\u0007\x9b`)
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	sh := newShell(t)
	if got := sh.pipe("a\nb\n", "publish", "news"); got.stderr != "" {
		t.Errorf("into a pipe, stderr = %q", got.stderr)
	}

	publisher := sh.startOnTerminal("publish", "news")
	publisher.write("a\nb\n")
	for shown := ""; !strings.Contains(shown, "2 messages,"); {
		shown = must(publisher.stderr.ReadString(','))
	}
	publisher.stdin.Close()
	publisher.await(publisher.stderr, "published 2 messages")
}

func TestASignalEndsACommandCleanly(t *testing.T) {
	sh := newShell(t)
	subscriber, publisher := sh.listen("subscribe", "news"), sh.start("publish", "news")
	publisher.write("whole\nhalf")
	subscriber.await(subscriber.stdout, "whole\n")

	if err := publisher.cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	publisher.wait().fails(exitFailure, "interrupted", "acknowledged 1 of the 1")
	if err := subscriber.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	subscriber.wait().prints("")
}

func TestAFailedWriteIsAnError(t *testing.T) {
	full := must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	cmd := newShell(t).command("subscribe", "news")
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = full, &stderr
	if err := cmd.Run(); err == nil || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("%v, stderr %q", err, stderr.String())
	}
}
