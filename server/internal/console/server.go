// Package console shows operators what a broker is doing, over HTTP: metrics for
// Prometheus, a status page and profiles. Nothing here changes the broker.
package console

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/pubsub/pubsub/server/internal/broker"
)

const (
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// contentPolicy lets the page load its own files and nothing else. With trusted
// types required and none allowed, no script can turn a name into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page
var page embed.FS

// A Server is the console on one listener.
type Server struct {
	broker *broker.Broker
	tls    *tls.Config
	http   *http.Server
}

// New returns a console for b, which is secured by security unless that is nil.
func New(b *broker.Broker, metrics *Metrics, security *tls.Config) *Server {
	s := &Server{broker: b, tls: security}
	mux := http.NewServeMux()
	// Metrics hold no name, so a scraper needs no token that could read one.
	mux.Handle("GET /metrics", metrics.handler(b))
	mux.Handle("GET /{$}", s.guard(serveFile))
	mux.Handle("GET /page/{file}", s.guard(serveFile))
	mux.Handle("GET /status.json", s.guard(s.serveStatus))
	mux.Handle("GET /debug/pprof/{$}", s.guard(listProfiles))
	mux.Handle("GET /debug/pprof/{name}", s.guard(serveProfile))
	s.http = &http.Server{
		Handler:        withSafeHeaders(mux),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		// Mostly failed handshakes, which any port scanner can cause.
		ErrorLog: slog.NewLogLogger(b.Config().Logger.Handler(), slog.LevelInfo),
		// A profile under way ends with the broker, and so holds up no shutdown.
		BaseContext: func(net.Listener) context.Context { return b.Context() },
	}
	return s
}

// Serve accepts connections until the server stops.
func (s *Server) Serve(listener net.Listener) error {
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown waits for the requests under way, and drops them when ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // it can only fail to close the listener a second time
	}
}

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func serveFile(w http.ResponseWriter, r *http.Request, _ broker.Admin) {
	name := r.PathValue("file")
	if name == "" {
		name = "index.html"
	}
	http.ServeFileFS(w, r, page, "page/"+name)
}
