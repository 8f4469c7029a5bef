package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/pubsub/pubsub/server"
)

type serveCommand struct {
	Listen        string        `default:"127.0.0.1:50051" placeholder:"ADDR" help:"Address for gRPC (default: ${default})."`
	ShutdownGrace time.Duration `default:"5s" help:"How long readers have to take what is waiting, at shutdown."`
	LogLevel      slog.Level    `default:"info" help:"One of debug, info, warn and error."`
	LogFormat     string        `default:"text" enum:"text,json" help:"One of text and json."`

	Limits limitFlags `embed:"" group:"Limits"`
}

func (c *serveCommand) Run(ctx context.Context) error {
	config := c.Limits.config()
	config.Logger = c.logger()
	running, err := server.New(config)
	if err != nil {
		return err
	}
	defer c.shutdown(ctx, running, config.Logger)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return err
	}
	config.Logger.Info("serving", "protocol", "grpc", "address", listener.Addr().String())
	served := make(chan error, 1)
	go func() { served <- running.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (c *serveCommand) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func (c *serveCommand) shutdown(ctx context.Context, running *server.Server, logger *slog.Logger) {
	logger.Info("shutting down", "grace", c.ShutdownGrace)
	// The last tenth is for closing down, so that the process is gone in time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.ShutdownGrace-c.ShutdownGrace/10)
	defer cancel()
	running.Shutdown(ctx)
}
