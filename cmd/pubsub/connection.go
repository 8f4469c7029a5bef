package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/pubsub/pubsub/client"
)

// connectionFlags are embedded in every command that talks to a server. Those that
// serve has too read other variables, so that both can share an environment.
type connectionFlags struct {
	Server   string `group:"Connection" short:"s" default:"127.0.0.1:50051" placeholder:"HOST:PORT" help:"The server's address, or several with commas between them (default: ${default})."`
	Token    string `group:"Connection" placeholder:"TOKEN" help:"The bearer token; prefer the variable, which the process list does not show."`
	TLS      bool   `group:"Connection" help:"Use TLS, and trust the system's authorities. Any other --tls flag implies it."`
	TLSCA    string `group:"Connection" name:"tls-ca" placeholder:"FILE" help:"Trust these authorities instead, in PEM."`
	TLSCert  string `group:"Connection" env:"PUBSUB_CLIENT_TLS_CERT" placeholder:"FILE" help:"A client certificate, in PEM."`
	TLSKey   string `group:"Connection" env:"PUBSUB_CLIENT_TLS_KEY" placeholder:"FILE" help:"The certificate's private key, in PEM."`
	Insecure bool   `group:"Connection" env:"PUBSUB_CLIENT_INSECURE" help:"Allow a token to travel without TLS beyond loopback."`
}

// withClient runs use with a client of the server, and then closes it.
func (f *connectionFlags) withClient(use func(*client.Client) error) error {
	options := []client.Option{
		client.WithName(fmt.Sprintf("pubsub-cli/%d", os.Getpid())),
		client.OnDisconnect(func(cause error) { notef("disconnected, and trying again: %v", cause) }),
	}
	if f.Token != "" {
		options = append(options, client.WithToken(f.Token))
	}
	if f.Insecure {
		options = append(options, client.WithInsecure())
	}
	if f.TLS || f.TLSCA != "" || f.TLSCert != "" || f.TLSKey != "" {
		config, err := f.tlsConfig()
		if err != nil {
			return err
		}
		options = append(options, client.WithTLS(config))
	}
	c, err := client.New(f.Server, options...)
	if errors.Is(err, client.ErrClearToken) {
		return fmt.Errorf("%w; give --tls, or --insecure to allow it", err)
	}
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}

func (f *connectionFlags) tlsConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if f.TLSCA != "" {
		authorities, err := os.ReadFile(f.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no certificate in PEM", f.TLSCA)
		}
	}
	if (f.TLSCert == "") != (f.TLSKey == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if f.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
