package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// ServerTLS returns the configuration for a listener, gRPC or plain. Each
// handshake uses what the PEM files hold at that moment, or what they last held
// that was good. With a clientCAFile, a client's certificate is verified if it
// sends one; health checks and users with a token need none.
func ServerTLS(certFile, keyFile, clientCAFile string, logger *slog.Logger) (*tls.Config, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	pair, err := watch("TLS certificate", parseKeyPair, logger, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	var authorities *watched[*x509.CertPool]
	if clientCAFile != "" {
		if authorities, err = watch("TLS client CA", parseAuthorities, logger, clientCAFile); err != nil {
			return nil, err
		}
	}
	forClient := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{
			MinVersion:   tls.VersionTLS12,
			Certificates: []tls.Certificate{pair.current()},
			// A resumed session would skip the files, and connections last long.
			SessionTicketsDisabled: true,
		}
		if authorities != nil {
			config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, authorities.current()
		}
		return config, nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: forClient}, nil
}

func parseKeyPair(files [][]byte) (tls.Certificate, error) {
	chain, err := parseCertificates(files[0])
	if err != nil {
		return tls.Certificate{}, err
	}
	if expiry := chain[0].NotAfter; time.Now().After(expiry) {
		return tls.Certificate{}, fmt.Errorf("the certificate expired at %s", expiry.Format(time.RFC3339))
	}
	return tls.X509KeyPair(files[0], files[1])
}

func parseAuthorities(files [][]byte) (*x509.CertPool, error) {
	certificates, err := parseCertificates(files[0])
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// parseCertificates returns at least one. It refuses a damaged block, which the
// standard library would skip, taking half of a chain or bundle for the whole.
func parseCertificates(data []byte) (certificates []*x509.Certificate, err error) {
	blocks := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	switch {
	case blocks != bytes.Count(data, []byte("-----BEGIN")):
		return nil, errors.New("a PEM block is damaged or cut short")
	case len(certificates) == 0:
		return nil, errors.New("found no PEM certificate")
	}
	return certificates, nil
}
