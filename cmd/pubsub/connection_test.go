package main

import (
	"net"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/internal/testcert"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestATokenOrACertificateAdmitsItsUser(t *testing.T) {
	made := shellAt(t, "").run("token", "shop")
	token := strings.TrimSpace(made.stderr)
	if made.code != 0 || !strings.HasPrefix(token, "pubsub_") || strings.Contains(made.stdout, token) {
		t.Fatalf("token: exit %d, stdout %q, stderr %q", made.code, made.stdout, made.stderr)
	}
	authority := must(testcert.New(t.TempDir()))
	billing := must(authority.Client("billing"))
	sh := shellAt(t, servertest.Listen(t, func(c *server.Config) {
		c.TLS = authority.ServerConfig()
		c.Users = must(auth.Parse("users", []byte(made.stdout+"  publish: [a]\n- name: billing\n  certificate: {cn: billing}\n  publish: [b]\n")))
	}).Addr())

	sh.run("health", "--tls").fails(exitFailure, "certificate")
	// These are the server's. Taken for the client's, they would fail every call.
	sh.env = append(sh.env, "PUBSUB_TLS_CERT=absent", "PUBSUB_TLS_KEY=absent", "PUBSUB_TLS_CA="+authority.CAFile)
	sh.run("health").prints("SERVING\n")
	sh.run("publish", "a", "1").fails(exitFailure, "token")
	sh.run("publish", "a", "1", "--token", token+"\r\n").prints("0\n")
	sh.run("publish", "b", "1", "--token", token).fails(exitFailure, "shop")
	sh.run("publish", "b", "1", "--tls-cert", billing.CertFile, "--tls-key", billing.KeyFile).prints("0\n")
	sh.run("health", "--tls-cert", billing.CertFile).fails(exitFailure, "go together")
	sh.run("health", "--tls-ca", billing.KeyFile).fails(exitFailure, "no certificate")
}

func TestATokenIsNotSentInTheClearOrShown(t *testing.T) {
	// The dialer rejects this address, so nothing is contacted even if the check fails.
	sh := shellAt(t, "too:many:colons")
	sh.env = append(sh.env, "PUBSUB_TOKEN=pubsub_secret", "PUBSUB_INSECURE=true", "no_proxy=*", "NO_PROXY=*")
	refused, help := sh.run("numpat"), sh.run("numpat", "--help")
	refused.fails(exitFailure, "in the clear", "--insecure")
	if !strings.Contains(help.stdout, "PUBSUB_TOKEN") || strings.Contains(refused.stderr+help.stdout, "pubsub_secret") {
		t.Errorf("printed %q and %q", refused.stderr, help.stdout)
	}
}

func TestHealthFailsForAServerThatDoesNotAnswer(t *testing.T) {
	frozen := must(net.Listen("tcp", "127.0.0.1:0"))
	defer frozen.Close()
	shellAt(t, frozen.Addr().String()).run("health", "--timeout", "50ms").fails(exitFailure, "no answer")
}
