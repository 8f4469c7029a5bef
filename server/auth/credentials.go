package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
)

// Credentials are what a caller presented, less the secret: they are safe to
// keep and to print. The zero value is a caller who presented nothing.
type Credentials struct {
	token       tokenHash
	hasToken    bool
	certificate *certificate
}

// NewCredentials takes a bearer token, or "", and the state of the caller's TLS
// connection, or nil. A certificate counts only if the handshake verified it.
func NewCredentials(token string, state *tls.ConnectionState) Credentials {
	switch {
	case token != "":
		return Credentials{token: hashToken(token), hasToken: true}
	case state != nil && len(state.VerifiedChains) > 0:
		return Credentials{certificate: newCertificate(state.VerifiedChains[0][0])}
	default:
		return Credentials{}
	}
}

// String says what kind of credentials c holds, and a certificate's identities.
func (c Credentials) String() string {
	switch {
	case c.hasToken:
		return "a token"
	case c.certificate != nil:
		return fmt.Sprintf("a certificate (%v)", c.certificate)
	default:
		return "no credentials"
	}
}

// The kinds of identity, as the users file spells them.
const (
	kindCommonName = "cn"
	kindDNS        = "dns"
	kindURI        = "uri"
	kindEmail      = "email"
)

// An identity is one name in a certificate. Names of different kinds never match.
type identity struct{ kind, name string }

// newIdentity folds the case of domain names, which means nothing.
func newIdentity(kind, name string) identity {
	switch kind {
	case kindDNS:
		name = strings.ToLower(name)
	case kindEmail:
		domain := strings.LastIndexByte(name, '@') + 1
		name = name[:domain] + strings.ToLower(name[domain:])
	}
	return identity{kind, name}
}

func (i identity) String() string { return fmt.Sprintf("%s: %q", i.kind, i.name) }

// A certificate is the identities of a verified leaf.
type certificate struct {
	commonName       identity
	alternativeNames []identity
}

func newCertificate(leaf *x509.Certificate) *certificate {
	c := &certificate{commonName: newIdentity(kindCommonName, leaf.Subject.CommonName)}
	for _, uri := range leaf.URIs {
		c.alternativeNames = append(c.alternativeNames, newIdentity(kindURI, uri.String()))
	}
	for _, name := range leaf.DNSNames {
		c.alternativeNames = append(c.alternativeNames, newIdentity(kindDNS, name))
	}
	for _, address := range leaf.EmailAddresses {
		c.alternativeNames = append(c.alternativeNames, newIdentity(kindEmail, address))
	}
	return c
}

func (c *certificate) String() string {
	names := []string{c.commonName.String()}
	for _, name := range c.alternativeNames {
		names = append(names, name.String())
	}
	return strings.Join(names, ", ")
}
