package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pubsub/pubsub/internal/testcert"
)

const shopToken = "hush-shop"

// writeShop writes a users file with one user, who has the given keys.
func writeShop(t *testing.T, path, keys string) string {
	t.Helper()
	entry := fmt.Appendf(nil, "- name: shop\n  token_sha256: \"%x\"\n  %s\n", sha256.Sum256([]byte(shopToken)), keys)
	if err := os.WriteFile(path, entry, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// hangUp sends SIGHUP, and returns the log up to the first line that holds want.
func (p *process) hangUp(want string) (log string) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		p.t.Fatal(err)
	}
	for !strings.Contains(log, want) {
		line, err := p.stderr.ReadString('\n')
		if log += line; err != nil {
			p.t.Fatalf("the server ended with %q, want %q", log, want)
		}
	}
	return log
}

func TestSIGHUPAppliesAGoodUsersFileAndIgnoresABadOne(t *testing.T) {
	users := writeShop(t, filepath.Join(t.TempDir(), "users.yaml"), "publish: [news]\n  subscribe: [news]")
	running, addr := serve(t, nil, "--users", users, "--log-level=debug")
	sh := shellAt(t, addr)
	sh.run("publish", "news", "hello").fails(exitFailure, "token")
	sh.env = append(sh.env, "PUBSUB_TOKEN="+shopToken)
	subscriber := sh.listen("subscribe", "news")

	writeShop(t, users, "pubish: [sport]")
	log := running.hangUp("kept the old users")
	if !strings.Contains(log, "users.yaml:3") {
		t.Errorf("the log does not give the line: %s", log)
	}
	sh.run("publish", "news", "hello").prints("1\n")
	subscriber.await(subscriber.stdout, "hello")

	writeShop(t, users, "publish: [sport]")
	log += running.hangUp("reloaded the users")
	subscriber.wait().fails(exitFailure, "may not subscribe")
	sh.run("publish", "news", "hello").fails(exitFailure, "may not publish")
	sh.run("publish", "sport", "goal").prints("0\n")
	if strings.Contains(log, shopToken) {
		t.Errorf("the token is in the log: %s", log)
	}
}

func TestSIGHUPDoesNotStopAServerWithoutUsers(t *testing.T) {
	running, addr := serve(t, nil)
	running.hangUp("users")
	shellAt(t, addr).run("publish", "news", "hello").prints("0\n")
}

func TestServeRefusesAnUnsafeAddressAndNamesInsecure(t *testing.T) {
	authority := must(testcert.New(t.TempDir()))
	cert, key := "--tls-cert="+authority.Server.CertFile, "--tls-key="+authority.Server.KeyFile
	users := "--users=" + writeShop(t, filepath.Join(t.TempDir(), "users.yaml"), "admin: true")
	for _, listen := range []string{"--listen=:0", "--http-listen=0.0.0.0:0"} {
		// The bad limit stops a server that passes the check before it opens a port.
		try := func(flags ...string) result {
			return serverShell(t).run(append([]string{"serve", listen, "--max-streams=0"}, flags...)...)
		}
		for _, refused := range []result{try(), try(cert, key), try(users)} {
			refused.fails(exitFailure, "not a loopback address", "--insecure")
		}
		for _, passed := range []result{try("--insecure"), try(cert, key, users)} {
			passed.fails(exitFailure, "limit on streams")
		}
	}
}

func TestServeNamesAnIncompleteOrBadAccessSetting(t *testing.T) {
	sh := serverShell(t)
	sh.run("serve", "--tls-cert=server.crt").fails(exitFailure, "--tls-key")
	sh.run("serve", "--tls-client-ca=ca.crt").fails(exitFailure, "--users")
	sh.run("serve", "--users=absent.yaml").fails(exitFailure, "absent.yaml")
	bad := writeShop(t, filepath.Join(t.TempDir(), "users.yaml"), `publish: ["a*b"]`)
	sh.run("serve", "--users", bad).fails(exitFailure, "users.yaml:3", "wildcard")
}
