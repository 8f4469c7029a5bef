// Package testcert makes throw-away certificates for tests and benchmarks.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// A Pair is a certificate and its key, in memory and as PEM files.
type Pair struct {
	Certificate       tls.Certificate
	CertFile, KeyFile string
}

// An Authority issues certificates that are good for a day.
type Authority struct {
	CAFile string // the authority's own certificate
	Server Pair   // for localhost, 127.0.0.1 and ::1

	dir  string
	root tls.Certificate
}

// New makes an authority and a server certificate. Every file goes under dir,
// which the caller removes and which several authorities may share.
func New(dir string) (*Authority, error) {
	a := &Authority{dir: dir}
	root, err := a.Issue(x509.Certificate{
		Subject:               pkix.Name{CommonName: "test authority " + rand.Text()},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	a.CAFile, a.root = root.CertFile, root.Certificate
	a.Server, err = a.Issue(x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// Client issues a client certificate with the given common name.
func (a *Authority) Client(commonName string) (Pair, error) {
	return a.Issue(x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// Issue signs template for a new key. If template has no NotAfter, the
// certificate is good from an hour ago until a day from now.
func (a *Authority) Issue(template x509.Certificate) (Pair, error) {
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	issuer, issuerKey := a.root.Leaf, a.root.PrivateKey
	if issuer == nil { // this is the root, which signs itself
		issuer, issuerKey = &template, key
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, &template, issuer, key.Public(), issuerKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return Pair{}, err
	}

	stem := filepath.Join(a.dir, rand.Text())
	pair := Pair{CertFile: stem + ".crt", KeyFile: stem + ".key"}
	if err := errors.Join(writePEM(pair.CertFile, "CERTIFICATE", certDER), writePEM(pair.KeyFile, "PRIVATE KEY", keyDER)); err != nil {
		return Pair{}, err
	}
	pair.Certificate, err = tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	return pair, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}

// ServerConfig serves a.Server, and verifies the clients that send a certificate.
func (a *Authority) ServerConfig() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{a.Server.Certificate},
		ClientAuth:   tls.VerifyClientCertIfGiven,
		ClientCAs:    a.pool(),
	}
}

// ClientConfig trusts only this authority, and offers the given certificates.
func (a *Authority) ClientConfig(pairs ...Pair) *tls.Config {
	config := &tls.Config{RootCAs: a.pool()}
	for _, pair := range pairs {
		config.Certificates = append(config.Certificates, pair.Certificate)
	}
	return config
}

func (a *Authority) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.root.Leaf)
	return pool
}
