package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/auth"
)

type accessFlags struct {
	TLSCert     string `placeholder:"FILE" help:"The server's certificate, in PEM; read again when it changes."`
	TLSKey      string `placeholder:"FILE" help:"The certificate's private key, in PEM."`
	TLSClientCA string `name:"tls-client-ca" placeholder:"FILE" help:"The authorities whose client certificates identify users, in PEM."`
	Users       string `placeholder:"FILE" help:"Users and their grants, in YAML; read again on SIGHUP."`
	Insecure    bool   `help:"Listen beyond loopback without both TLS and users."`
}

func (f *accessFlags) apply(config *server.Config) (err error) {
	config.Insecure = f.Insecure
	switch {
	case (f.TLSCert == "") != (f.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case f.TLSClientCA != "" && (f.TLSCert == "" || f.Users == ""):
		return errors.New("--tls-client-ca needs --tls-cert and --tls-key, and --users to say which certificates may do what")
	case f.TLSCert != "":
		if config.TLS, err = auth.ServerTLS(f.TLSCert, f.TLSKey, f.TLSClientCA, config.Logger); err != nil {
			return err
		}
	}
	if f.Users != "" {
		config.Users, err = auth.Load(f.Users)
	}
	return err
}

// reloader takes over SIGHUP, and returns the loop that reads the users again on each.
func (f *accessFlags) reloader(ctx context.Context, running *server.Server, logger *slog.Logger) func() {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
			}
			if f.Users == "" {
				logger.Info("there is no users file to reload")
				continue
			}
			users, err := auth.Load(f.Users)
			if err == nil {
				err = running.SetUsers(users)
			}
			if err != nil {
				logger.Error("kept the old users", "error", err)
			} else {
				logger.Info("reloaded the users", "file", f.Users)
			}
		}
	}
}
