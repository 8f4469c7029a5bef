package console_test

import (
	"crypto/tls"
	"encoding/base64"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/internal/testcert"
	"github.com/pubsub/pubsub/server"
)

var guarded = []string{"/", "/page/main.js", "/status.json", "/debug/pprof/", "/debug/pprof/heap"}

func basic(password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+password))
}

func TestWithUsersAllButMetricsNeedsAnAdmin(t *testing.T) {
	t.Parallel()
	s := newSite(t, withUsers)
	s.expect(http.StatusOK, "/metrics")
	for _, path := range guarded {
		for authorization, code := range map[string]int{
			"":                      http.StatusUnauthorized,
			"Bearer wrong":          http.StatusUnauthorized,
			"operator-token":        http.StatusUnauthorized,
			basic("wrong"):          http.StatusUnauthorized,
			basic("shop-token"):     http.StatusUnauthorized,
			"Bearer shop-token":     http.StatusForbidden,
			"bearer operator-token": http.StatusOK,
			basic("operator-token"): http.StatusOK,
		} {
			got := s.expect(code, path, "Authorization", authorization, "Host", "pubsub.example.org")
			if code == http.StatusUnauthorized {
				mentions(t, got.header.Get("WWW-Authenticate"), "Basic")
			}
		}
	}
}

func TestARefusalIsLoggedWithoutItsToken(t *testing.T) {
	t.Parallel()
	file := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer file.Close()
	s := newSite(t, withUsers, func(c *server.Config) { c.Logger = slog.New(slog.NewTextHandler(file, nil)) })
	s.expect(http.StatusUnauthorized, "/page/guessed-token?guessed-token", "Authorization", basic("guessed-token"))
	s.expect(http.StatusForbidden, "/status.json", "Authorization", "Bearer shop-token")

	log := string(must(os.ReadFile(file.Name())))
	mentions(t, log, `INFO msg="refused a console request" address=127.0.0.1:`, "unknown token",
		`WARN msg="refused a console request"`, `user \"shop\" is not an admin`)
	if strings.Contains(log, "-token") {
		t.Errorf("a token is in the log:\n%s", log)
	}
}

func TestOverTLSAnAdminsCertificateOpensThePage(t *testing.T) {
	t.Parallel()
	authority := must(testcert.New(t.TempDir()))
	s := newSite(t, withUsers, func(c *server.Config) { c.TLS = authority.ServerConfig() })
	s.expect(http.StatusBadRequest, "/metrics")
	s.url = strings.Replace(s.url, "http:", "https:", 1)
	for config, code := range map[*tls.Config]int{
		authority.ClientConfig():                                   http.StatusUnauthorized,
		authority.ClientConfig(must(authority.Client("stranger"))): http.StatusUnauthorized,
		authority.ClientConfig(must(authority.Client("watcher"))):  http.StatusOK,
	} {
		s.http = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
		s.expect(code, "/status.json")
	}
}

func TestWithoutUsersOnlyItsOwnHostNameIsAnswered(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, path := range guarded {
		for _, host := range []string{"127.0.0.1", "[::1]:80", "LocalHost:9090", "localhost.", must(os.Hostname()) + ":80"} {
			s.expect(http.StatusOK, path, "Host", host)
		}
		for _, host := range []string{"example.org", "localhost.example.org:80", "127.0.0.1.example.org"} {
			mentions(t, s.expect(http.StatusMisdirectedRequest, path, "Host", host).body, "--users")
		}
	}
	s.expect(http.StatusOK, "/metrics", "Host", "pubsub.example.org")
}

func TestAnotherSiteMayOnlyLinkToThePage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	page := s.expect(http.StatusOK, "/", "Sec-Fetch-Site", "cross-site")
	mentions(t, page.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	for _, path := range guarded[1:] {
		s.expect(http.StatusForbidden, path, "Sec-Fetch-Site", "cross-site")
		s.expect(http.StatusForbidden, path, "Sec-Fetch-Site", "same-site")
	}
}

func TestTheConsoleIsReadOnly(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, path := range append([]string{"/metrics"}, guarded...) {
		if got := s.request(http.MethodPost, path); got.code != http.StatusMethodNotAllowed {
			t.Errorf("POST %s: %d", path, got.code)
		}
	}
	s.expect(http.StatusNotFound, "/page/absent.js")
}
