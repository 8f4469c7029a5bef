package auth_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pubsub/pubsub/internal/testcert"
	"github.com/pubsub/pubsub/server/auth"
)

// handshake connects over loopback, and returns the server's view.
func handshake(server, client *tls.Config) (*tls.ConnectionState, error) {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer listener.Close()
	var dialer sync.WaitGroup
	var dialed *tls.Conn
	var dialErr error
	dialer.Go(func() { dialed, dialErr = tls.Dial("tcp", listener.Addr().String(), client) })
	accepted := must(listener.Accept()).(*tls.Conn)
	err := accepted.Handshake()
	state := accepted.ConnectionState()
	accepted.Close()
	if dialer.Wait(); dialErr == nil {
		dialed.Close()
	}
	return &state, errors.Join(err, dialErr)
}

func overwrite(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRenewedCertificateIsServedOnceItIsWhole(t *testing.T) {
	old, renewed := must(testcert.New(t.TempDir())), must(testcert.New(t.TempDir()))
	certFile, keyFile := old.Server.CertFile, old.Server.KeyFile
	var log bytes.Buffer
	server := must(auth.ServerTLS(certFile, keyFile, "", slog.New(slog.NewTextHandler(&log, nil))))
	serves := func(when string, authority *testcert.Authority) {
		t.Helper()
		for range 2 {
			if _, err := handshake(server, authority.ClientConfig()); err != nil {
				t.Fatalf("%s: %v", when, err)
			}
		}
	}
	chain := slices.Concat(must(os.ReadFile(renewed.Server.CertFile)), must(os.ReadFile(renewed.CAFile)))

	serves("at first", old)
	overwrite(t, keyFile, must(os.ReadFile(renewed.Server.KeyFile)))
	serves("with only the new key", old)
	if err := os.Remove(certFile); err != nil {
		t.Fatal(err)
	}
	serves("with no certificate", old)
	overwrite(t, certFile, chain[:len(chain)-100])
	serves("with half of the chain", old)
	overwrite(t, certFile, chain)
	serves("at last", renewed)

	if strings.Count(log.String(), "kept the old") != 3 || strings.Count(log.String(), "reloaded") != 1 {
		t.Errorf("want each event once, got:\n%s", &log)
	}
}

func TestClientCertificateIsOptionalButVerifiedByTheCurrentCA(t *testing.T) {
	home, other := must(testcert.New(t.TempDir())), must(testcert.New(t.TempDir()))
	server := must(auth.ServerTLS(home.Server.CertFile, home.Server.KeyFile, home.CAFile, slog.New(slog.DiscardHandler)))
	users := parse("- {name: app, certificate: {cn: app}}")
	admits := func(issuer *testcert.Authority) bool {
		pair, client := must(issuer.Client("app")), home.ClientConfig()
		// Left to itself, the client would withhold a certificate from another CA.
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair.Certificate, nil }
		state, err := handshake(server, client)
		return err == nil && must(users.Authenticate(auth.NewCredentials("", state))).Name() == "app"
	}

	if _, err := handshake(server, home.ClientConfig()); err != nil {
		t.Errorf("without a certificate: %v", err)
	}
	if !admits(home) || admits(other) {
		t.Error("want only the first CA trusted")
	}
	overwrite(t, home.CAFile, nil)
	if !admits(home) || admits(other) {
		t.Error("want the first CA trusted while the file is empty")
	}
	overwrite(t, home.CAFile, must(os.ReadFile(other.CAFile)))
	if admits(home) || !admits(other) {
		t.Error("want only the second CA trusted")
	}
}

func TestConfigurationServesGRPC(t *testing.T) {
	authority := must(testcert.New(t.TempDir()))
	config := must(auth.ServerTLS(authority.Server.CertFile, authority.Server.KeyFile, authority.CAFile, nil))
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	defer serving.Wait()
	defer server.Stop()

	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(credentials.NewTLS(authority.ClientConfig()))))
	defer conn.Close()
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}); err != nil {
		t.Error(err)
	}
}

func TestBadTLSFilesAreRefusedAtTheStart(t *testing.T) {
	authority := must(testcert.New(t.TempDir()))
	good, expired := authority.Server, must(authority.Issue(x509.Certificate{NotAfter: time.Now().Add(-time.Hour)}))
	for want, files := range map[string][3]string{
		"both a certificate and its key": {good.CertFile, "", ""},
		"absent.crt":                     {"absent.crt", good.KeyFile, ""},
		"does not match":                 {good.CertFile, expired.KeyFile, ""},
		"expired at":                     {expired.CertFile, expired.KeyFile, ""},
		"found no PEM certificate":       {good.CertFile, good.KeyFile, good.KeyFile},
	} {
		if _, err := auth.ServerTLS(files[0], files[1], files[2], nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
