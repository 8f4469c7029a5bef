package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

// consumeInto publishes count lines of 8 bytes to a durable, and starts to consume them.
func consumeInto(t *testing.T, count int) (sh *shell, pipe io.ReadCloser, consumer *process) {
	sh = shellWithDurables(t)
	sh.run("durables", "put", "jobs", "-c", "a", "--max-failures", "1").startsWith("jobs\t0\t")
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "%07d\n", i)
	}
	sh.pipe(lines.String(), "publish", "a").prints("0\n")
	cmd := sh.command("consume", "jobs", "-o", "payload")
	pipe = must(cmd.StdoutPipe())
	return sh, pipe, sh.launch(cmd, bufio.NewReader(strings.NewReader("")), bufio.NewReader(must(cmd.StderrPipe())))
}

func TestHeadTakesOnlyTheLinesThatItPrints(t *testing.T) {
	sh, pipe, consumer := consumeInto(t, 10)
	head := bufio.NewReader(pipe) // which reads whatever is there
	for range 3 {
		must(head.ReadString('\n'))
	}
	_ = pipe.Close()
	if got := consumer.wait(); got.code != exitFailure {
		t.Errorf("got %+v", got)
	}
	sh.run("consume", "jobs", "-n", "1", "-o", "payload").prints("0000003\n")
}

func TestWhatIsLeftInAPipeIsNotAcknowledged(t *testing.T) {
	const read = singleLines + 100
	for name, end := range map[string]func(io.Closer, *process) error{
		"the reader exits": func(pipe io.Closer, _ *process) error { return pipe.Close() },
		"a signal":         func(_ io.Closer, consumer *process) error { return consumer.cmd.Process.Signal(os.Interrupt) },
	} {
		t.Run(name, func(t *testing.T) {
			sh, pipe, consumer := consumeInto(t, read+1000)
			must(io.ReadFull(pipe, make([]byte, 8*read+1)))
			if err := end(pipe, consumer); err != nil {
				t.Fatal(err)
			}
			consumer.wait().fails(exitFailure, "pipe")
			next := sh.run("consume", "jobs", "-n", "1", "-o", "payload").stdout
			if next == "" || next > fmt.Sprintf("%07d\n", read) {
				t.Errorf("the next line is %q, after %d were read", next, read)
			}
		})
	}
}

func TestASignalEndsAConsumerWhosePipeIsFull(t *testing.T) {
	sh := shellWithDurables(t)
	sh.run("durables", "put", "jobs", "-c", "a").startsWith("jobs\t0\t")
	sh.pipe(strings.Repeat("x", 1<<20)+"\n", "publish", "a").prints("0\n") // more than a pipe holds
	cmd := sh.command("consume", "jobs", "-o", "payload")
	pipe := must(cmd.StdoutPipe())
	consumer := sh.launch(cmd, bufio.NewReader(strings.NewReader("")), bufio.NewReader(must(cmd.StderrPipe())))
	must(pipe.Read(make([]byte, 1)))
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	consumer.wait().fails(exitFailure, "pipe")
	sh.run("durables", "list").startsWith("jobs\t1\t")
}

func TestWhatCannotBeSyncedToAFileIsNotAcknowledged(t *testing.T) {
	// A file that takes its own content back, and fails to sync.
	const path = "/proc/self/coredump_filter"
	line := "0x" + string(must(os.ReadFile(path)))
	sh := shellWithDurables(t)
	sh.run("durables", "put", "jobs", "-c", "a").startsWith("jobs\t0\t")
	sh.pipe(line, "publish", "a").prints("0\n")

	for _, output := range []struct{ path, error, backlog string }{{path, "sync", "1"}, {t.TempDir() + "/log", "", "0"}} {
		file := must(os.OpenFile(output.path, os.O_WRONLY|os.O_CREATE, 0o600))
		defer file.Close()
		cmd := sh.command("consume", "jobs", "-n", "1", "-o", "payload")
		cmd.Stdout = file
		got := sh.launch(cmd, bufio.NewReader(strings.NewReader("")), bufio.NewReader(must(cmd.StderrPipe()))).wait()
		if (got.code == 0) != (output.error == "") || !strings.Contains(got.stderr, output.error) {
			t.Errorf("to %s: exit %d, %q", output.path, got.code, got.stderr)
		}
		sh.run("durables", "list").startsWith("jobs\t" + output.backlog + "\t")
	}
}
