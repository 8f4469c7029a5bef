// Package servertest runs the real server inside a test, with no network and no
// files unless asked. In memory, it also works under testing/synctest.
package servertest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server"
)

const (
	socketBytes   = 256 << 10
	shutdownGrace = time.Second
	joinTimeout   = time.Minute
)

// A Server is a running server, and the clients made from it.
type Server struct {
	*server.Server
	addr   string
	dial   func(context.Context) (net.Conn, error)
	served chan error

	mu      sync.Mutex
	closers []func()
}

// New starts a server in memory, and closes it when the test ends. Each function
// may change the default settings, in which the log is discarded.
func New(tb testing.TB, configure ...func(*server.Config)) *Server {
	tb.Helper()
	s, err := Start(configure...)
	return own(tb, s, err)
}

// Listen is [New] on a free loopback port, for clients in other processes.
func Listen(tb testing.TB, configure ...func(*server.Config)) *Server {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s, err := start(listener, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}, configure)
	return own(tb, s, err)
}

// Start is [New] where there is no test, as in an Example. Call Close.
func Start(configure ...func(*server.Config)) (*Server, error) {
	listener := bufconn.Listen(socketBytes)
	return start(memoryListener{listener}, listener.DialContext, configure)
}

// A memoryListener claims a loopback address, which is as private as it is.
type memoryListener struct{ net.Listener }

func (memoryListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

func start(listener net.Listener, dial func(context.Context) (net.Conn, error), configure []func(*server.Config)) (*Server, error) {
	config := server.DefaultConfig()
	config.Logger = slog.New(slog.DiscardHandler)
	for _, change := range configure {
		change(&config)
	}
	running, err := server.New(config)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithTimeout(context.Background(), joinTimeout)
	defer cancel()
	if err := running.Ready(ctx); err != nil {
		return nil, errors.Join(err, running.Shutdown(ctx), listener.Close())
	}
	s := &Server{Server: running, addr: listener.Addr().String(), dial: dial, served: make(chan error, 1)}
	go func() {
		defer close(s.served)
		s.served <- running.Serve(listener)
	}()
	return s, nil
}

func own(tb testing.TB, s *Server, err error) *Server {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

// Addr is the server's address. Only one from [Listen] can be reached without Dial.
func (s *Server) Addr() string { return s.addr }

// Dial connects to the server, whatever address it is given.
func (s *Server) Dial(ctx context.Context, _ string) (net.Conn, error) { return s.dial(ctx) }

// Client returns a new client, which is closed with the server. It panics if the
// options are invalid.
func (s *Server) Client(options ...client.Option) *client.Client {
	c, err := client.New(s.addr, slices.Insert(options, 0, client.WithDialer(s.Dial))...)
	s.keep(func() { _ = c.Close() }, err)
	return c
}

// Conn returns a new connection for generated stubs, which is closed with the
// server. It panics if the options are invalid.
func (s *Server) Conn(options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+s.addr, slices.Insert(options, 0,
		grpc.WithContextDialer(s.Dial), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	s.keep(func() { _ = conn.Close() }, err)
	return conn
}

func (s *Server) keep(closer func(), err error) {
	if err != nil {
		panic("servertest: " + err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, closer)
}

// Close closes the clients and stops the server.
func (s *Server) Close() error {
	s.mu.Lock()
	closers := s.closers
	s.closers = nil
	s.mu.Unlock()
	for _, closer := range closers {
		closer()
	}
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	return errors.Join(s.Shutdown(ctx), <-s.served)
}
