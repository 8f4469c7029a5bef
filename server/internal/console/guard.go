package console

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// guard lets only an admin through to next. Without users everyone is one, so what
// is left to keep out is a web site that borrows an operator's browser.
func (s *Server) guard(next func(http.ResponseWriter, *http.Request, broker.Admin)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.broker.Open() && !isOwnHost(r.Host) {
			http.Error(w, fmt.Sprintf("without --users, the console answers only to localhost, an IP address or "+
				"this machine's host name, not to %q", r.Host), http.StatusMisdirectedRequest)
			return
		}
		// Another site may link to the page, but not start a profile.
		if site := r.Header.Get("Sec-Fetch-Site"); (site == "cross-site" || site == "same-site") && r.URL.Path != "/" {
			http.Error(w, "the console takes no requests from other sites", http.StatusForbidden)
			return
		}
		token, isBearer := tokenOf(r)
		caller, err := s.broker.Authenticate(token, r.TLS)
		var admin broker.Admin
		if err == nil {
			admin, err = caller.Admin()
		}
		if err == nil {
			next(w, r, admin)
			return
		}
		denied, level := broker.AsError(err).Reason == broker.Denied, slog.LevelInfo
		if denied {
			level = slog.LevelWarn
		}
		// The route, since the path is the client's text and could hold its token.
		s.broker.Config().Logger.Log(r.Context(), level, "refused a console request",
			"address", r.RemoteAddr, "route", r.Pattern, "error", err)
		if denied && isBearer {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		// After a 403, a browser would keep the wrong user's token and never ask again.
		w.Header().Set("WWW-Authenticate", `Basic realm="pubsub", charset="UTF-8"`)
		http.Error(w, err.Error()+"; give an admin's token as the password, with any user name", http.StatusUnauthorized)
	})
}

// tokenOf finds a bearer token, or the password that a browser sends in its place.
func tokenOf(r *http.Request) (token string, isBearer bool) {
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "bearer") {
		return strings.TrimSpace(rest), true
	}
	_, password, _ := r.BasicAuth()
	return strings.TrimSpace(password), false
}

// isOwnHost refuses any name that a stranger's DNS could have pointed at this
// machine. An IP address involves no DNS.
func isOwnHost(hostAndPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostAndPort}).Hostname(), ".")
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return true
	}
	own, err := os.Hostname()
	return err == nil && strings.EqualFold(host, own)
}
