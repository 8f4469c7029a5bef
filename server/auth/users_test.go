package auth_test

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/server/auth"
)

func verified(commonName string, leaf x509.Certificate) *tls.ConnectionState {
	leaf.Subject = pkix.Name{CommonName: commonName}
	return &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{&leaf}}}
}

func TestWhoIsCalling(t *testing.T) {
	users := parse(entry("token") + `
- {name: cn, certificate: {cn: app}}
- {name: dns, certificate: {dns: App.example.org}}
- {name: uri, certificate: {uri: "spiffe://example.org/app"}}
- {name: email, certificate: {email: app@example.org}}
`)
	type leaf = x509.Certificate
	uris := []*url.URL{must(url.Parse("spiffe://example.org/app"))}
	for name, test := range map[string]struct {
		token         string
		state         *tls.ConnectionState
		user, failure string
	}{
		"nothing":                   {failure: "no bearer token and no verified"},
		"token":                     {token: "token-token", user: "token"},
		"wrong token":               {token: secret, failure: "unknown token"},
		"hash for token":            {token: fmt.Sprintf("%x", sha256.Sum256([]byte("token-token"))), failure: "unknown token"},
		"token before certificate":  {token: "token-token", state: verified("app", leaf{}), user: "token"},
		"wrong token decides too":   {token: secret, state: verified("app", leaf{}), failure: "unknown token"},
		"common name":               {state: verified("app", leaf{DNSNames: []string{"other"}}), user: "cn"},
		"DNS before common name":    {state: verified("app", leaf{DNSNames: []string{"app.EXAMPLE.org", "app.example.org"}}), user: "dns"},
		"URI":                       {state: verified("", leaf{URIs: uris}), user: "uri"},
		"e-mail":                    {state: verified("", leaf{EmailAddresses: []string{"app@EXAMPLE.org"}}), user: "email"},
		"another mailbox":           {state: verified("", leaf{EmailAddresses: []string{"APP@example.org"}}), failure: "no user has"},
		"identity of another kind":  {state: verified("app.example.org", leaf{}), failure: `cn: "app.example.org"`},
		"identities of two users":   {state: verified("", leaf{URIs: uris, DNSNames: []string{"app.example.org"}}), failure: "more than one user"},
		"certificate never checked": {state: &tls.ConnectionState{PeerCertificates: []*leaf{{URIs: uris}}}, failure: "no verified"},
	} {
		t.Run(name, func(t *testing.T) {
			credentials := auth.NewCredentials(test.token, test.state)
			user, err := users.Authenticate(credentials)
			if user.Name() != test.user || (err == nil) != (test.failure == "") {
				t.Fatalf("got user %q and %v", user.Name(), err)
			}
			if err != nil && (!errors.Is(err, auth.ErrUnauthenticated) || !strings.Contains(err.Error(), test.failure) || user.Admin()) {
				t.Errorf("got %v and admin %v, want %q and no rights", err, user.Admin(), test.failure)
			}
			if printed := fmt.Sprintf("%v %#v %v", credentials, credentials, err); strings.Contains(printed, secret) {
				t.Errorf("the token shows in %s", printed)
			}
		})
	}
}

func TestUserMayHoldTwoTokens(t *testing.T) {
	users := parse(fmt.Sprintf("- name: a\n  token_sha256: [%x, %x]", sha256.Sum256([]byte("old-token")), sha256.Sum256([]byte("new-token"))))
	if login(users, "old") != login(users, "new") {
		t.Error("the tokens belong to different users")
	}
}

func TestNewEntryCanBeAppendedWhateverTheName(t *testing.T) {
	file := strings.TrimSpace(entry("first"))
	for _, name := range []string{"app", "null", "007", "*", "a: b # c", `"'\`, "- [x]", "café 😀", "a\u2028b\ufeff\U000e0001"} {
		token, added, err := auth.NewToken(name)
		if err != nil || !regexp.MustCompile(`^pubsub_[\w-]{43}$`).MatchString(token) || strings.Contains(added, token) {
			t.Fatalf("%q: got %q, %q, %v", name, token, added, err)
		}
		file += added
		if got := must(parse(file).Authenticate(auth.NewCredentials(token, nil))).Name(); got != name {
			t.Errorf("got %q, want %q", got, name)
		}
	}
}

func TestNewTokenRefusesANameThatTheFileWould(t *testing.T) {
	for _, name := range []string{"", " a", "a\nb", "\xff", strings.Repeat("a", 257), secret} {
		if _, _, err := auth.NewToken(name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func BenchmarkAuthenticate(b *testing.B) {
	token, file, _ := auth.NewToken("a")
	users := parse(file)
	for b.Loop() {
		must(users.Authenticate(auth.NewCredentials(token, nil)))
	}
}
