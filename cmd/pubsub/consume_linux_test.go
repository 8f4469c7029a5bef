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
