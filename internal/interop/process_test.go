//go:build interop

package interop_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is how long a test waits for anything to happen.
const patience = 60 * time.Second

// root is the repository, and binaries holds pubsub and the Go example.
var root, binaries string

func TestMain(m *testing.M) {
	var err error
	if root, err = filepath.Abs("../.."); err != nil {
		log.Fatal(err)
	}
	if binaries, err = os.MkdirTemp("", "pubsub-interop-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binaries)
	for name, source := range map[string]string{"pubsub": "../../cmd/pubsub", "shop": "../../examples/go"} {
		if output, err := exec.Command("go", "build", "-o", filepath.Join(binaries, name), source).CombinedOutput(); err != nil {
			log.Panicf("building %s: %v\n%s", source, err, output)
		}
	}
	m.Run()
}

// A process is a program, with its children, that runs until its test ends at the latest.
type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// start runs a program in a folder of its own, with none of the user's settings.
func start(t *testing.T, environment []string, arguments ...string) *process {
	t.Helper()
	p := &process{t: t, command: exec.Command(arguments[0], arguments[1:]...), ended: make(chan struct{})}
	p.command.Dir = t.TempDir()
	p.command.Env = slices.Concat([]string{
		"PATH=" + binaries + ":" + os.Getenv("PATH"), "HOME=" + p.command.Dir, "LC_ALL=C.UTF-8",
	}, environment)
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.command.Start(); err != nil {
		t.Fatalf("%v; see .ci/install-interop", err)
	}
	go func() {
		defer close(p.ended)
		_ = p.command.Wait() // ProcessState describes the exit
	}()
	t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

func (p *process) String() string {
	return fmt.Sprintf("%q, which wrote:\n%s%s", p.command.Args, p.stdout.String(), p.stderr.String())
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) stop(signal syscall.Signal) {
	if p.running() {
		_ = syscall.Kill(-p.command.Process.Pid, signal) // it may have ended since
		p.exitCode()
	}
}

// exitCode waits for the end.
func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("still running: %s", p)
	}
	return p.command.ProcessState.ExitCode()
}

// output waits for a successful end and returns standard output.
func (p *process) output() string {
	p.t.Helper()
	if code := p.exitCode(); code != 0 {
		p.t.Fatalf("exit code %d from %s", code, p)
	}
	return p.stdout.String()
}

// await waits for something that the process must live to bring about.
func (p *process) await(what string, happened func() bool) {
	p.t.Helper()
	if !within(patience, func() bool { return !p.running() || happened() }) || !happened() {
		p.t.Fatalf("waited in vain for %s from %s", what, p)
	}
}

// line returns the next line of standard output.
func (p *process) line() string {
	p.t.Helper()
	p.await("a line", func() bool { return strings.Contains(p.stdout.String()[p.stdout.taken:], "\n") })
	line, _, _ := strings.Cut(p.stdout.String()[p.stdout.taken:], "\n")
	p.stdout.taken += len(line) + 1
	return line
}

// expect checks the next lines of standard output.
func (p *process) expect(lines ...string) {
	p.t.Helper()
	for _, want := range lines {
		if got := p.line(); got != want {
			p.t.Fatalf("got %q, want %q from %s", got, want, p)
		}
	}
}

func (p *process) expectLogged(text string) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Contains(p.stderr.String(), text) })
}

// A transcript is output that can be read while it is written.
type transcript struct {
	taken int // by process.line

	mutex sync.Mutex
	text  bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

// within polls, since other programs send no signal that they are ready.
func within(limit time.Duration, happened func() bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for tick := time.Tick(10 * time.Millisecond); !happened(); <-tick {
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// handedOut holds addresses that may look free only because their server is starting.
var handedOut sync.Map

func freeAddress(t *testing.T) string {
	listener := listen(t)
	defer listener.Close()
	address := listener.Addr().String()
	if _, taken := handedOut.LoadOrStore(address, true); taken {
		return freeAddress(t)
	}
	return address
}

func listening(address string) bool {
	connection, err := net.Dial("tcp", address)
	return err == nil && connection.Close() == nil
}

// A server is `pubsub serve`, with a data folder of its own.
type server struct {
	*process
	address string
}

func serve(t *testing.T, flags ...string) *server {
	t.Helper()
	s := &server{address: freeAddress(t)}
	s.start(t, slices.Concat([]string{filepath.Join(binaries, "pubsub"), "serve", "--listen", s.address, "--data-dir", t.TempDir()}, flags))
	return s
}

func (s *server) start(t *testing.T, arguments []string) {
	t.Helper()
	s.process = start(t, nil, arguments...)
	s.await("a listener", func() bool { return listening(s.address) })
}

// restart stops the server with a signal, and starts it on the same address and data.
func (s *server) restart(signal syscall.Signal) {
	s.t.Helper()
	s.stop(signal)
	s.start(s.t, s.command.Args)
}

func (s *server) publish(channel, payload string) {
	s.t.Helper()
	start(s.t, nil, filepath.Join(binaries, "pubsub"), "publish", "--server", s.address, channel, payload).output()
}

func writeFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
