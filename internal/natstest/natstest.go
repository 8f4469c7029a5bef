// Package natstest runs NATS servers with JetStream inside a test.
package natstest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	host     = "127.0.0.1"
	patience = time.Minute
)

// Servers are one NATS server, or several that are routed to each other. Only the
// test's own goroutine may stop and restart them.
type Servers struct {
	tb      testing.TB
	options []*server.Options
	running []*server.Server // nil where stopped
}

// Start returns servers that are ready for use, on free loopback ports and
// temporary folders. They stop when the test ends.
func Start(tb testing.TB, servers int, configure ...func(*server.Options)) *Servers {
	tb.Helper()
	s := &Servers{tb: tb, running: make([]*server.Server, servers)}
	reserved, clients := make([]net.Listener, servers), make([]net.Listener, servers)
	var routes []string
	for i := range reserved {
		reserved[i], clients[i] = reserve(tb), reserve(tb)
		routes = append(routes, "nats://"+reserved[i].Addr().String())
	}
	// A name of its own keeps a cluster from joining another that has taken its port.
	cluster := fmt.Sprint("test", port(reserved[0].Addr()))
	for i, listener := range reserved {
		options := &server.Options{
			ServerName: fmt.Sprint("nats", i), Host: host, Port: port(clients[i].Addr()),
			JetStream: true, StoreDir: tb.TempDir(), NoLog: true, NoSigs: true,
		}
		if servers > 1 {
			options.Cluster = server.ClusterOpts{Name: cluster, Host: host, Port: port(listener.Addr())}
			options.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		}
		for _, change := range configure {
			change(options)
		}
		s.options = append(s.options, options)
	}
	tb.Cleanup(func() {
		for i := range servers {
			s.Stop(i)
		}
	})
	for i, listener := range reserved {
		_, _ = listener.Close(), clients[i].Close()
		s.Restart(i)
	}
	s.Wait()
	return s
}

// reserve holds a free port below those that the system hands out, so that no other
// socket is given it before its server starts, or while that is stopped.
func reserve(tb testing.TB) (listener net.Listener) {
	tb.Helper()
	const lowest, highest = 10_000, 32_000
	var err error
	for range 100 {
		address := fmt.Sprintf("%s:%d", host, lowest+rand.N(highest-lowest))
		if listener, err = new(net.ListenConfig).Listen(tb.Context(), "tcp", address); err == nil {
			return listener
		}
	}
	tb.Fatal(err)
	return nil
}

func port(address net.Addr) int {
	return address.(*net.TCPAddr).Port
}

// URLs returns each server's address.
func (s *Servers) URLs() []string {
	urls := make([]string, len(s.options))
	for i, options := range s.options {
		urls[i] = fmt.Sprintf("nats://%s:%d", host, options.Port)
	}
	return urls
}

// URL returns all of the addresses, as [nats.Connect] takes them.
func (s *Servers) URL() string {
	return strings.Join(s.URLs(), ",")
}

// Server returns server i, or nil while it is stopped.
func (s *Servers) Server(i int) *server.Server {
	return s.running[i]
}

// Connect returns a connection to any of the servers, which reconnects quickly
// and for ever, and is closed when the test ends.
func (s *Servers) Connect(options ...nats.Option) *nats.Conn {
	s.tb.Helper()
	defaults := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond), nats.Timeout(patience)}
	conn, err := nats.Connect(s.URL(), append(defaults, options...)...)
	if err != nil {
		s.tb.Fatal(err)
	}
	s.tb.Cleanup(conn.Close)
	return conn
}

// Stop shuts server i down, if it is running.
func (s *Servers) Stop(i int) {
	if running := s.running[i]; running != nil {
		running.Shutdown()
		running.WaitForShutdown()
		s.running[i] = nil
	}
}

// Restart starts server i afresh, on the same ports and folder. It returns when
// the server takes connections; see [Servers.Wait] for JetStream.
func (s *Servers) Restart(i int) {
	s.tb.Helper()
	s.Stop(i)
	started, err := server.NewServer(s.options[i].Clone())
	if err != nil {
		s.tb.Fatal(err)
	}
	s.running[i] = started
	started.Start()
	if !started.ReadyForConnections(patience) {
		s.tb.Fatalf("NATS server %d did not start", i)
	}
}

// Wait returns when the running servers, which must be a majority, have a
// JetStream leader that knows them all. Streams elect their own leaders.
func (s *Servers) Wait() {
	s.tb.Helper()
	// The server has no event for this.
	poll, timeout := time.Tick(10*time.Millisecond), time.After(patience)
	for len(s.running) > 1 && !s.ready() {
		select {
		case <-poll:
		case <-timeout:
			s.tb.Fatal("JetStream elected no leader")
		}
	}
}

func (s *Servers) ready() bool {
	running, known := 0, 0
	for _, member := range s.running {
		if member == nil {
			continue
		}
		if running++; !member.JetStreamIsCurrent() {
			return false
		}
		if member.JetStreamIsLeader() {
			known = len(member.JetStreamClusterPeers())
		}
	}
	return known >= running
}
