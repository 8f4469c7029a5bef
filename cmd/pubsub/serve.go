package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/pubsub/pubsub/server"
)

type serveCommand struct {
	Listen        string        `default:"127.0.0.1:50051" placeholder:"ADDR" help:"Address for gRPC; ${default} by default."`
	RedisListen   string        `placeholder:"ADDR" help:"Address for Redis clients; off by default."`
	HTTPListen    string        `placeholder:"ADDR" help:"Address for metrics, the status page and pprof; off by default."`
	ShutdownGrace time.Duration `default:"5s" help:"How long readers have to take what is waiting, at shutdown."`
	LogLevel      slog.Level    `default:"info" help:"One of debug, info, warn and error."`
	LogFormat     string        `default:"text" enum:"text,json" help:"One of text and json."`

	Store   storeFlags   `embed:"" group:"Durables"`
	Cluster clusterFlags `embed:"" group:"Cluster"`
	Access  accessFlags  `embed:"" group:"Access"`
	Limits  limitFlags   `embed:"" group:"Limits"`
}

// An endpoint is a protocol and, unless it is turned off, its address.
type endpoint struct {
	protocol, address string
	serve             func(*server.Server, net.Listener) error
	resolved          *net.TCPAddr
	listener          net.Listener
}

func (c *serveCommand) endpoints() []*endpoint {
	return []*endpoint{
		{protocol: "grpc", address: c.Listen, serve: (*server.Server).Serve},
		{protocol: "redis", address: c.RedisListen, serve: (*server.Server).ServeRedis},
		{protocol: "http", address: c.HTTPListen, serve: (*server.Server).ServeConsole},
	}
}

func (c *serveCommand) Run(ctx context.Context) (err error) {
	if c.Listen == "" {
		return errors.New("there is no address to listen on; give --listen")
	}
	if c.ShutdownGrace < 0 {
		return fmt.Errorf("--shutdown-grace, %s, is negative", c.ShutdownGrace)
	}
	config := c.Limits.config()
	config.Logger = c.logger()
	config.Metrics = c.HTTPListen != ""
	config.OpenStore = c.Store.open
	if err := c.Access.apply(&config); err != nil {
		return err
	}
	endpoints, err := resolve(c.endpoints(), &config)
	if err != nil {
		return err
	}
	disconnect, err := c.Cluster.apply(ctx, &config, c.Store.dir())
	if err != nil {
		return err
	}
	defer disconnect()
	running, err := server.New(config)
	if err != nil {
		return unlessStopped(ctx, err)
	}

	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer func() {
		stop()
		err = errors.Join(err, c.shutdown(ctx, running))
		tasks.Wait()
	}()
	tasks.Go(func() { governMemory(ctx, config.TotalBufferBytes) })
	tasks.Go(c.Access.reloader(ctx, running, config.Logger))
	if err := running.Ready(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	for _, e := range endpoints {
		if e.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", e.resolved.String()); err != nil {
			return err
		}
	}
	failed := make(chan error, len(endpoints))
	for _, e := range endpoints {
		config.Logger.Info("serving", "protocol", e.protocol, "address", e.listener.Addr().String())
		tasks.Go(func() { failed <- e.serve(running, e.listener) })
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		config.Logger.Info("shutting down", "grace", c.ShutdownGrace)
		return nil
	}
}

// unlessStopped drops the error of a wait that a signal has ended, as it asked to.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// resolve returns the endpoints that are on, and refuses an unsafe one before
// anything is opened.
func resolve(endpoints []*endpoint, config *server.Config) (on []*endpoint, err error) {
	for _, e := range endpoints {
		if e.address == "" {
			continue
		}
		if e.resolved, err = net.ResolveTCPAddr("tcp", e.address); err != nil {
			return nil, fmt.Errorf("the %s address: %w", e.protocol, err)
		}
		if err := config.CheckAddress(e.resolved); err != nil {
			return nil, err
		}
		on = append(on, e)
	}
	return on, nil
}

func (c *serveCommand) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func (c *serveCommand) shutdown(ctx context.Context, running *server.Server) error {
	// The last tenth is for closing down, so that the process is gone in time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.ShutdownGrace-c.ShutdownGrace/10)
	defer cancel()
	return running.Shutdown(ctx)
}
