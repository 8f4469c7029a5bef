//go:build interop

package interop_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestDocs(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(root, "docs/*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	for _, path := range append(pages, filepath.Join(root, "README.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			page, err := os.ReadFile(path)
			if err == nil {
				err = follow(t, string(page))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAPageFailsWhenACommandOnItIsWrong(t *testing.T) {
	t.Parallel()
	block := func(script string) string { return "```sh\n" + script + "\n```\n" }
	for name, c := range map[string]struct{ page, complaint string }{
		"sound": {page: "<!-- file: body -->\n```text\nhello\n```\n" + block("make nothing\nname=news\npubsub subscribe $name # elsewhere") +
			block("pubsub publish $name \\\n --file body | grep -x 1")},
		"skipped":            {page: "<!-- skip: it is a sketch -->\n" + block("pubsub shout")},
		"meant to fail":      {page: "<!-- fails: no such verb -->\n" + block("pubsub shout")},
		"unknown verb":       {block("pubsub shout | cat"), "shout"},
		"with a prompt":      {"```console\r\n$ pubsub shout\r\n1\r\n```\r\n", "shout"},
		"in the background":  {block("pubsub subscribe --loudly news"), "loudly"},
		"unknown method":     {block("grpcurl -plaintext localhost:50051 pubsub.v1.PubSub/Shout"), "Shout"},
		"unknown serve flag": {block("pubsub serve --loudly"), "loudly"},
		"fails to fail":      {"<!-- fails: it should -->\n" + block("pubsub numpat"), "should have failed"},
		"skipped for naught": {"<!-- skip -->\n" + block("pubsub shout"), "reason"},
		"another host":       {block("echo pubsub.invalid:443"), "loopback"},
	} {
		t.Run(name, func(t *testing.T) {
			err := follow(t, c.page)
			if (err == nil) != (c.complaint == "") || !strings.Contains(fmt.Sprint(err), c.complaint) {
				t.Errorf("got %v, want a complaint about %q", err, c.complaint)
			}
		})
	}
}

// invocation matches where a command of a script starts.
const invocation = `(?m)(?:^|[|;&(]|\bdo |\bthen )\s*(?:\w+=\S* +)*(?:timeout \S+ +)?(?:\./)?(?:bin/)?`

var (
	ours       = regexp.MustCompile(invocation + `(pubsub|grpcurl)\s`)
	plainShell = regexp.MustCompile(`^(\w+=(\$\(|("[^"]*"|'[^']*'|\S*)\s*(#|$))|(export|unset|echo|printf|cat|seq|mkdir|cd|openssl|sleep)\s|curl\s[^|]*(127\.0\.0\.1|localhost):\d)`)
	outsider   = regexp.MustCompile(invocation + `(sudo|ssh|make|go|git|docker|kubectl|systemctl|redis-cli|kill|pkill)\s`)
	serves     = regexp.MustCompile(invocation + `pubsub +serve\b`)
	staysOpen  = regexp.MustCompile(`\bpubsub +(durables? +)?(p?subscribe|consume)\b|[/.](Subscribe|Consume|Watch)\b|\btail -[fF]`)
	confirms   = regexp.MustCompile(`(?i)subscribe\b[^>|]*$`)
	ampersand  = regexp.MustCompile(`\s&\s*(#.*)?\n$`)

	localAddress = regexp.MustCompile(`(127\.0\.0\.1|localhost|0\.0\.0\.0|\[::1?\]|[ =]):(\d{4,5})\b`)
	anyAddress   = regexp.MustCompile(`\w+://[^\s/'"]+|(?:[a-zA-Z][\w.-]*|\d+(?:\.\d+){3}|\]):\d{2,5}\b|(?:--server[ =]|PUBSUB_SERVER=)[^\s$"]+`)
	listenFlag   = regexp.MustCompile(`(?:--listen[ =]|\bPUBSUB_LISTEN=)(127\.0\.0\.1:\d+)`)
	systemPath   = regexp.MustCompile(`([\s=>"'])(/(?:data|etc|mnt|opt|run|srv|tmp|usr|var)\b)`)
)

// A reader follows one page, in a folder and on ports of its own.
type reader struct {
	t       *testing.T
	folder  string
	ports   map[string]string   // from those on the page to free ones
	servers map[string]*process // by address
	clients []task              // in the background
}

type task struct {
	step
	*process
}

// follow runs a page's commands and returns what went wrong.
func follow(t *testing.T, page string) error {
	steps, err := readSteps(page)
	if err != nil {
		return err
	}
	r := &reader{t: t, folder: t.TempDir(), ports: map[string]string{}, servers: map[string]*process{}}
	// Each command has a shell of its own, so a file carries the variables and the working folder.
	writeFile(t, filepath.Join(r.folder, ".state"), fmt.Appendf(nil, "cd %q\nexport HOME=%[1]q PUBSUB_SERVER=%s PUBSUB_LISTEN=%[2]s\n", r.folder, r.address("50051")))
	prepare := fmt.Sprintf(`cp -R %q . && mkdir bin && ln -s "$(which pubsub)" "$(which grpcurl)" bin`, filepath.Join(root, "proto"))
	r.shell(prepare, false).output()

	failures := []error{r.take(step{text: "pubsub serve\n"})}
	for _, s := range steps {
		if s.file != "" {
			writeFile(t, filepath.Join(r.folder, s.file), []byte(r.localize(s.text)))
		} else if s.setup || ours.MatchString(s.text) || plainShell.MatchString(s.text) {
			failures = append(failures, r.take(s))
		}
	}
	failures = append(failures, r.stopClients())
	for _, server := range r.servers {
		if !server.running() && errors.Join(failures...) != nil {
			t.Logf("a server has ended: %s", server)
		}
	}
	return errors.Join(failures...)
}

func (r *reader) address(port string) string {
	if r.ports[port] == "" {
		r.ports[port] = freeAddress(r.t)
	}
	return r.ports[port]
}

// localize moves the addresses and the absolute paths of a text to the reader's own.
func (r *reader) localize(text string) string {
	text = systemPath.ReplaceAllString(text, "${1}"+r.folder+"${2}")
	return localAddress.ReplaceAllStringFunc(text, func(address string) string {
		parts := localAddress.FindStringSubmatch(address)
		switch host, free := parts[1], r.address(parts[2]); host {
		case " ", "=":
			return host + free
		case "localhost": // a certificate may name it
			return strings.Replace(free, "127.0.0.1", host, 1)
		default:
			return free
		}
	})
}

func (r *reader) take(s step) error {
	for _, address := range anyAddress.FindAllString(s.text, -1) {
		if !localAddress.MatchString(address) {
			return fmt.Errorf("line %d: %s is not a port on loopback; change it or skip the block", s.line, address)
		}
	}
	if found := outsider.FindStringSubmatch(s.text); found != nil {
		return fmt.Errorf("line %d: %s is not run here; give it a line of its own or skip the block", s.line, found[1])
	}
	r.t.Logf("line %d: %s", s.line, strings.TrimSpace(s.text))
	script := ampersand.ReplaceAllString(r.localize(s.text), "\n")
	switch {
	case serves.MatchString(script):
		return r.serve(s, script)
	case !s.mustFail && (staysOpen.MatchString(script) || ampersand.MatchString(s.text)):
		p := r.shell(script, false)
		// A subscriber prints its confirmation, but a consumer may have nothing to say.
		limit := 2 * time.Second
		if confirms.MatchString(script) {
			limit = 10 * time.Second
		}
		within(limit, func() bool { return !p.running() || p.stdout.String()+p.stderr.String() != "" })
		r.clients = append(r.clients, task{s, p})
		return nil
	}
	return task{s, r.shell(script, true)}.verdict()
}

// serve starts a server in place of the one that has its address.
func (r *reader) serve(s step, script string) error {
	address := r.address("50051")
	if found := listenFlag.FindStringSubmatch(script); found != nil {
		address = found[1]
	}
	var err error
	previous := r.servers[address]
	if previous != nil {
		err = r.stopClients()
		previous.stop(syscall.SIGTERM)
	}
	p := r.shell(script, false)
	r.servers[address] = p
	if !within(patience, func() bool { return !p.running() || listening(address) }) {
		return errors.Join(err, fmt.Errorf("line %d: nothing listens on %s after %s", s.line, address, p))
	}
	if !p.running() { // it was refused, or only asked for help
		err = errors.Join(err, task{s, p}.verdict())
		if previous != nil {
			r.servers[address] = start(r.t, nil, previous.command.Args...)
			r.servers[address].await("a listener", func() bool { return listening(address) })
		}
	} else if s.mustFail {
		err = errors.Join(err, fmt.Errorf("line %d: it should have failed: %s", s.line, p))
	}
	return err
}

// stopClients ends what runs in the background, and reports what had failed.
func (r *reader) stopClients() (err error) {
	for _, client := range r.clients {
		// One that has just printed an error is about to exit.
		if within(200*time.Millisecond, func() bool { return !client.running() }) {
			err = errors.Join(err, client.verdict())
		}
		client.stop(syscall.SIGKILL)
	}
	r.clients = nil
	return err
}

func (r *reader) shell(script string, keepState bool) *process {
	state := filepath.Join(r.folder, ".state")
	if keepState {
		script += fmt.Sprintf("\nstatus=$?; { export -p; echo \"cd '$PWD'\"; } >%q; exit $status", state)
	}
	return start(r.t, nil, "bash", "-o", "pipefail", "-c", fmt.Sprintf("set -a; source %q\n%s", state, script))
}

// verdict waits for the task to end.
func (k task) verdict() error {
	switch code := k.exitCode(); {
	case code == 0 && k.mustFail:
		return fmt.Errorf("line %d: it should have failed: %s", k.step.line, k.text)
	case code != 0 && !k.mustFail:
		return fmt.Errorf("line %d: exit code %d from %s%s", k.step.line, code, k.text, k.stderr.String())
	}
	return nil
}
