//go:build unix

package console_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A browser is one tab of headless Chromium, driven over its DevTools pipe.
type browser struct {
	t        testing.TB
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
	loaded   bool
	// problems are the page's exceptions, failed loads and breaches of its policy.
	problems []string
}

type params = map[string]any

func openBrowser(s *site, url string) *browser {
	t := s.t
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs chromium")
	} else if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(s.ctx, program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(),
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--hide-scrollbars")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	// Its helpers must die with it, or they would write to the folder as it is removed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	itsCommands, commands := pipe(t)
	replies, itsReplies := pipe(t)
	cmd.ExtraFiles = []*os.File{itsCommands, itsReplies}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	itsReplies.Close()
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", params{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", params{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Page", "Log", "Runtime"} {
		b.call(domain+".enable", params{})
	}
	b.call("Emulation.setDeviceMetricsOverride", params{"width": 1360, "height": 800, "deviceScaleFactor": 1, "mobile": false})
	b.call("Page.navigate", params{"url": url})
	for !b.loaded {
		b.read()
	}
	return b
}

func pipe(t testing.TB) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

type reply struct {
	ID                    int
	Method                string
	Params, Result, Error params
}

func (b *browser) read() (r reply) {
	text, err := b.replies.ReadBytes(0)
	if err == nil {
		err = json.Unmarshal(text[:len(text)-1], &r)
	}
	if err != nil {
		b.t.Fatalf("reading from chromium: %v; the page's problems: %q", err, b.problems)
	}
	switch r.Method {
	case "Page.frameNavigated":
		b.loaded = r.Params["frame"].(params)["url"] != "about:blank"
	case "Log.entryAdded", "Runtime.exceptionThrown":
		b.problems = append(b.problems, fmt.Sprint(r.Params))
	}
	return r
}

func (b *browser) call(method string, arguments params) params {
	b.t.Helper()
	b.lastID++
	command := params{"id": b.lastID, "method": method, "params": arguments}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	must(b.commands.Write(append(must(json.Marshal(command)), 0)))
	r := b.read()
	for r.ID != b.lastID {
		r = b.read()
	}
	if r.Error != nil || r.Result["exceptionDetails"] != nil {
		b.t.Fatalf("%s: %v %v; the page's problems: %q", method, r.Error, r.Result, b.problems)
	}
	return r.Result
}

func (b *browser) evaluate(expression string) any {
	b.t.Helper()
	return b.call("Runtime.evaluate", params{"expression": expression, "awaitPromise": true, "returnByValue": true})["result"].(params)["value"]
}

// await waits until the text of the first element that selector finds holds want.
func (b *browser) await(selector, want string) {
	b.t.Helper()
	b.evaluate(fmt.Sprintf(`new Promise((resolve, reject) => {
		const [selector, want] = %s;
		const text = () => document.querySelector(selector)?.innerText;
		const check = () => text()?.includes(want) && resolve();
		new MutationObserver(check).observe(document, {subtree: true, childList: true});
		setTimeout(() => reject(new Error(selector + " holds " + text() + ", not " + want)), 60000);
		check();
	})`, must(json.Marshal([]string{selector, want}))))
}
