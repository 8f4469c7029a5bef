package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "serve-empty") {
		main()
		return
	}
	m.Run()
}

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark runs on Linux")
	}
}

func TestAShortRunAgainstTheRealServerReportsEveryWorkload(t *testing.T) {
	needLinux(t)
	binary := filepath.Join(t.TempDir(), "pubsub")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../pubsub").CombinedOutput(); err != nil {
		t.Fatalf("building the server: %v\n%s", err, output)
	}
	o := &options{
		Suites: []string{"core", "calls", "latency", "shapes", "cli", "durables", "backlog", "groups", "secure"},
		Workloads: []string{
			"one-to-one", "patterns", "large", "callers", "one in flight", "16 to 2 of 50", "lines",
			"to ten durables", "read and acknowledge", "backlog of", "group of 10",
		},
		Systems: []string{"pubsub", "empty-handler"},
		Server:  binary, Rounds: 1, Duration: 20 * time.Millisecond, WindowMiB: 1, BacklogMB: 2,
	}
	var report strings.Builder
	if err := newHarness(o, &report, io.Discard).runSuites(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, name := range o.Workloads {
		if !strings.Contains(report.String(), name) {
			t.Errorf("the report lacks %s:\n%s", name, &report)
		}
	}
}
