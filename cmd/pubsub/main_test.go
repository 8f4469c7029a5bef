package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pubsub/pubsub/server/servertest"
)

// The tests run the test binary again as pubsub, so that they see real pipes,
// signals and exit codes, under the race detector.
const runAsPubsub = "TEST_RUN_AS_PUBSUB"

func TestMain(m *testing.M) {
	if os.Getenv(runAsPubsub) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A shell runs pubsub with PUBSUB_SERVER set.
type shell struct {
	t   *testing.T
	env []string
}

func shellAt(t *testing.T, addr string) *shell {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PUBSUB_") })
	return &shell{t, append(env, runAsPubsub+"=1", "GORACE=atexit_sleep_ms=0", "PUBSUB_SERVER="+addr)}
}

// newShell returns a shell with a server of its own.
func newShell(t *testing.T) *shell { return shellAt(t, servertest.Listen(t).Addr()) }

func (s *shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = s.env
	return cmd
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A process is a running pubsub.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr *bufio.Reader
}

func (s *shell) start(args ...string) *process {
	s.t.Helper()
	cmd := s.command(args...)
	return s.launch(cmd, bufio.NewReader(must(cmd.StdoutPipe())), bufio.NewReader(must(cmd.StderrPipe())))
}

func (s *shell) launch(cmd *exec.Cmd, stdout, stderr *bufio.Reader) *process {
	s.t.Helper()
	p := &process{s.t, cmd, must(cmd.StdinPipe()), stdout, stderr}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	return p
}

// listen starts a subscriber of one name, and waits for its confirmation.
func (s *shell) listen(args ...string) *process {
	s.t.Helper()
	p := s.start(args...)
	if slices.Contains(args, "payload") {
		p.await(p.stderr, "subscribed to")
	} else {
		p.await(p.stdout, "subscribe")
	}
	return p
}

// await reads the next line, which must hold want.
func (p *process) await(output *bufio.Reader, want string) {
	p.t.Helper()
	if line, err := output.ReadString('\n'); !strings.Contains(line, want) {
		p.t.Fatalf("%q printed %q (%v), want %q", p.cmd.Args[1:], line, err, want)
	}
}

func (p *process) write(input string) { must(io.WriteString(p.stdin, input)) }

// A result is how a process ended, with the output that was not read before.
type result struct {
	t              *testing.T
	stdout, stderr string
	code           int
}

func (p *process) wait() result {
	stdout, stderr := must(io.ReadAll(p.stdout)), must(io.ReadAll(p.stderr))
	_ = p.cmd.Wait() // the exit code tells
	return result{p.t, string(stdout), string(stderr), p.cmd.ProcessState.ExitCode()}
}

func (s *shell) run(args ...string) result { return s.pipe("", args...) }

func (s *shell) pipe(input string, args ...string) result {
	s.t.Helper()
	cmd := s.command(args...)
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.t.Fatal(err)
	}
	return result{s.t, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (r result) prints(stdout string) {
	r.t.Helper()
	if r.code != 0 || r.stdout != stdout {
		r.t.Fatalf("exit %d, stdout %.300q, stderr %q; want %.300q", r.code, r.stdout, r.stderr, stdout)
	}
}

func (r result) fails(code int, causes ...string) {
	r.t.Helper()
	for _, cause := range causes {
		if r.code != code || r.stdout != "" || !strings.Contains(r.stderr, cause) {
			r.t.Errorf("exit %d, stdout %q, stderr %q; want exit %d and %q", r.code, r.stdout, r.stderr, code, cause)
		}
	}
}

func TestWithNoServerEveryCommandNamesTheAddress(t *testing.T) {
	// A listener that hangs up stands in for a free port, which another test could take.
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	addr := listener.Addr().String()
	sh := shellAt(t, addr)
	for _, command := range []string{
		"publish a b", "publish a", "publish a -f -", "subscribe a", "psubscribe a", "channels", "numsub a", "numpat",
		"consume a", "durables list", "durables put a -c a", "durables delete a", "subscribers", "health",
	} {
		// Standard input stays open and silent.
		sh.start(strings.Fields(command)...).wait().fails(exitFailure, "cannot reach a server at "+addr)
	}
}

func TestFlagsOverrideTheirVariables(t *testing.T) {
	first, second := servertest.Listen(t), servertest.Listen(t)
	sh := shellAt(t, first.Addr())
	sh.env = append(sh.env, "PUBSUB_OUTPUT=json", "PUBSUB_COUNT=1")
	subscriber := sh.listen("subscribe", "news", "--server", second.Addr())

	sh.run("publish", "news", "lost").prints("0\n")
	sh.run("publish", "news", "hello", "--server", second.Addr()).prints("1\n")
	subscriber.wait().prints(`{"type":"message","channel":"news","payload":"hello"}` + "\n")
}

func TestMisuseIsNamed(t *testing.T) {
	sh := newShell(t)
	for command, cause := range map[string]string{
		"publsh a b":                "publish",
		"publish":                   "channel",
		"publish a b --file c":      "not both",
		"publish a b -H c":          "KEY=VALUE",
		"publish a b -H c=1 -H c=2": "twice",
		"subscribe":                 "channel",
		"subscribe a --output yaml": "payload",
		"subscribe a --count=-1":    "--count",
	} {
		sh.run(strings.Fields(command)...).fails(exitUsage, cause)
	}
	sh.run("publish", "", "b").fails(exitFailure, "empty")
	sh.run("subscribe", "caf\xe9").fails(exitFailure, "UTF-8")
	sh.run("psubscribe", strings.Repeat("?", 65)).fails(exitFailure, "64")
}

func TestAnEmptyFlagIsNotTakenForAnAbsentOne(t *testing.T) {
	sh := newShell(t)
	sh.run("publish", "a", "--file", "").fails(exitUsage, "--file is empty")
	sh.run("numpat", "--tls-ca", "").fails(exitUsage, "--tls-ca is empty")
	sh.run("subscribe", "a", "--group=").fails(exitUsage, "--group")
	sh.env = append(sh.env, "PUBSUB_FILE=", "PUBSUB_TOKEN=")
	sh.run("publish", "a", "").prints("0\n")
}

func TestIntrospectionAnswersAsRedisDoes(t *testing.T) {
	sh := newShell(t)
	sh.run("channels").prints("")
	sh.listen("subscribe", "two", "one", "a\nb")
	sh.listen("subscribe", "two")
	sh.listen("psubscribe", "t*")

	sh.run("channels").prints(`a\nb` + "\none\ntwo\n")
	sh.run("channels", "t*").prints("two\n")
	sh.run("numsub", "two", "three", "one").prints("two\t2\nthree\t0\none\t1\n")
	sh.run("numpat").prints("1\n")
}

func TestVersionPrefersTheLinkersToTheRecordedOne(t *testing.T) {
	if got := shellAt(t, "").run("version"); got.code != 0 || !strings.HasPrefix(got.stdout, "pubsub "+buildVersion()+" go1.") {
		t.Errorf("version: exit %d, %q", got.code, got.stdout)
	}
	version = "v1.2.3"
	defer func() { version = "" }()
	if got := buildVersion(); got != "v1.2.3" {
		t.Errorf("with a version from the linker: %q", got)
	}
}
