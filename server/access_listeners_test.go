package server_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/pubsub/pubsub/internal/testcert"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/servertest"
)

// A pretendListener has an address and no socket.
type pretendListener struct {
	ip     string
	closed bool
}

var errAccepting = errors.New("the server began to accept")

func (l *pretendListener) Addr() net.Addr            { return &net.TCPAddr{IP: net.ParseIP(l.ip), Port: 50051} }
func (l *pretendListener) Accept() (net.Conn, error) { return nil, errAccepting }
func (l *pretendListener) Close() error              { l.closed = true; return nil }

func TestBeyondLoopbackAListenerNeedsTLSAndUsersOrInsecure(t *testing.T) {
	t.Parallel()
	security := must(testcert.New(t.TempDir())).ServerConfig()
	for name, c := range map[string]struct {
		configure func(*server.Config)
		allowed   bool
	}{
		"neither":  {func(*server.Config) {}, false},
		"TLS":      {func(c *server.Config) { c.TLS = security }, false},
		"users":    {newsDesk.apply, false},
		"both":     {func(c *server.Config) { c.TLS, c.Users = security, newsDesk.users() }, true},
		"insecure": {func(c *server.Config) { c.Insecure = true }, true},
	} {
		s := servertest.New(t, c.configure)
		for ip, isLoopback := range map[string]bool{"127.0.0.1": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false} {
			for _, serve := range []func(net.Listener) error{s.Serve, s.ServeConsole} {
				listener := &pretendListener{ip: ip}
				err := serve(listener)
				if served := errors.Is(err, errAccepting); served != (c.allowed || isLoopback) || !listener.closed {
					t.Errorf("with %s, on %q: %v; closed: %t", name, ip, err, listener.closed)
				} else if !served {
					mentions(t, err.Error(), listener.Addr().String(), "--insecure")
				}
			}
		}
	}
}

// securedBy starts a server that reads its certificates from an authority's files.
func securedBy(t *testing.T, authority *testcert.Authority) *servertest.Server {
	return servertest.Listen(t, grants{"till": `certificate: {cn: till}, publish: [orders]`, "shop": `publish: [news]`}.apply, func(c *server.Config) {
		c.TLS = must(auth.ServerTLS(authority.Server.CertFile, authority.Server.KeyFile, authority.CAFile, slog.New(slog.DiscardHandler)))
	})
}

func overTLS(config *tls.Config) grpc.DialOption {
	return grpc.WithTransportCredentials(credentials.NewTLS(config))
}

func (p *peer) cannotConnect() {
	p.t.Helper()
	if err := p.as("root").call("Publish", message("orders", "")).err; status.Code(err) != codes.Unavailable {
		p.t.Errorf("got %v, want no connection", err)
	}
}

func TestAClientCertificateIdentifiesAUser(t *testing.T) {
	t.Parallel()
	authority := must(testcert.New(t.TempDir()))
	s := securedBy(t, authority)
	order := message("orders", "")

	till := connect(t, s, overTLS(authority.ClientConfig(must(authority.Client("till")))))
	till.publish("orders", "", 0)
	till.call("Publish", message("news", "")).isDenied("till")
	till.as("shop").call("Publish", order).isDenied("shop")
	till.as("nobody").call("Publish", order).isUnauthenticated("token")

	connect(t, s, overTLS(authority.ClientConfig(must(authority.Client("shop"))))).call("Publish", order).isUnauthenticated("certificate")
	bare := connect(t, s, overTLS(authority.ClientConfig()))
	bare.call("Publish", order).isUnauthenticated()
	bare.as("shop").publish("news", "", 0)
	must(grpc_health_v1.NewHealthClient(bare.conn).Check(bare.ctx, &grpc_health_v1.HealthCheckRequest{}))

	foreign := must(must(testcert.New(t.TempDir())).Client("till"))
	insistent := authority.ClientConfig()
	insistent.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign.Certificate, nil }
	connect(t, s, overTLS(insistent)).cannotConnect()
	connect(t, s).cannotConnect()

	idle := till.open()
	idle.expectNothing()
	grants{}.reload(t, s)
	idle.end().isUnauthenticated("certificate")
}

func TestRenewedCertificatesServeNewConnectionsAndLeaveOpenOnes(t *testing.T) {
	t.Parallel()
	old, renewed := must(testcert.New(t.TempDir())), must(testcert.New(t.TempDir()))
	s := securedBy(t, old)
	replace := func(path, from string) {
		if err := os.WriteFile(path, must(os.ReadFile(from)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	open := connect(t, s, overTLS(old.ClientConfig())).as("root").listen("orders")

	replace(old.Server.CertFile, renewed.Server.CertFile)
	connect(t, s, overTLS(old.ClientConfig())).as("root").publish("orders", "halfway", 1)

	replace(old.Server.KeyFile, renewed.Server.KeyFile)
	replace(old.CAFile, renewed.CAFile)
	connect(t, s, overTLS(renewed.ClientConfig(must(renewed.Client("till"))))).publish("orders", "renewed", 1)
	connect(t, s, overTLS(old.ClientConfig())).cannotConnect()
	open.expect("message orders halfway", "message orders renewed")
}
