package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natsutil"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/cluster/natsnet"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/jetstore"
	"github.com/pubsub/pubsub/server/durable/pebblestore"
)

type clusterFlags struct {
	NATS        string `name:"nats" placeholder:"URL" help:"Run as one node of a cluster, on these NATS servers (with commas)."`
	Cluster     string `default:"pubsub" placeholder:"NAME" help:"The cluster's name, so that several can share one NATS; ${default} by default."`
	NATSCreds   string `name:"nats-creds" placeholder:"FILE" help:"A NATS credentials file. A user and password, or a token, go in the URL."`
	NATSNkey    string `name:"nats-nkey" placeholder:"FILE" help:"A NATS nkey seed."`
	NATSTLSCA   string `name:"nats-tls-ca" placeholder:"FILE" help:"The authorities that sign NATS's certificates, in PEM."`
	NATSTLSCert string `name:"nats-tls-cert" placeholder:"FILE" help:"A client certificate for NATS, in PEM."`
	NATSTLSKey  string `name:"nats-tls-key" placeholder:"FILE" help:"Its private key, in PEM."`
}

const (
	natsRetryDelay = 250 * time.Millisecond
	// natsPingEvery is how often the store's connection looks for a server that hangs.
	natsPingEvery = 2 * time.Second
)

// apply puts the server in its cluster, if it has one. The caller calls disconnect
// once the server has stopped.
func (f *clusterFlags) apply(ctx context.Context, config *server.Config, dataDir string) (disconnect func(), err error) {
	if f.NATS == "" {
		if *f != (clusterFlags{Cluster: f.Cluster}) {
			return nil, errors.New("the flags that start with --nats- need --nats")
		}
		return func() {}, nil
	}
	if !natsutil.IsClusterName(f.Cluster) {
		return nil, fmt.Errorf("--cluster %q is not 1 to 32 letters, digits, dashes and underscores", f.Cluster)
	}
	hosts, err := natsHosts(f.NATS)
	if err != nil {
		return nil, err
	}
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	if err := refuseLocalDurables(dataDir); err != nil {
		return nil, err
	}
	logger := config.Logger.With("nats", hosts)
	var conn *nats.Conn
	severable, sever := natsutil.Severable()
	config.Cluster = natsnet.New(f.NATS, f.Cluster, options...)
	config.OpenStore = func(settings durable.Options) (durable.Store, error) {
		logger.Info("joining the cluster", "cluster", f.Cluster)
		defer context.AfterFunc(ctx, sever)()
		var store *jetstore.Store
		err := awaitNATS(ctx, logger, func() (err error) {
			if conn == nil {
				if conn, err = nats.Connect(f.NATS, append(reconnecting(logger, severable), options...)...); err != nil {
					return err
				}
			}
			if enabled, _ := conn.ConnectedServerJetStream(); !enabled && conn.IsConnected() {
				return errors.New("the server has no JetStream; start it with -js")
			}
			store, err = jetstore.Open(ctx, conn, f.Cluster, settings)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("NATS at %s: %w", hosts, err)
		}
		return clusterStore{store, sever}, nil
	}
	return func() {
		if sever(); conn != nil {
			conn.Close()
		}
	}, nil
}

// A clusterStore is a store, and the means to cut its connection.
type clusterStore struct {
	*jetstore.Store
	sever func()
}

// Abandon also frees the calls that are stuck in the NATS client.
func (s clusterStore) Abandon() {
	s.Store.Abandon()
	s.sever()
}

// natsHosts returns the servers in a list of URLs, without their credentials. It
// refuses a URL that would be misread, since errors would then quote them.
func natsHosts(urls string) (string, error) {
	var hosts []string
	for text := range strings.FieldsFuncSeq(urls, func(r rune) bool { return r == ',' || r == ' ' }) {
		if !strings.Contains(text, "://") && !strings.Contains(text, "@") {
			text = "nats://" + text
		}
		parsed, err := url.Parse(text)
		if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			hosts = nil
			break
		}
		hosts = append(hosts, parsed.Host)
	}
	if len(hosts) == 0 {
		return "", errors.New("--nats is not a list of URLs such as nats://USER:PASSWORD@HOST:4222; " +
			"percent-encode the punctuation in a password or token")
	}
	return strings.Join(hosts, ","), nil
}

// reconnecting is the options of a connection that lasts as long as the server.
func reconnecting(logger *slog.Logger, dialer nats.Option) []nats.Option {
	return []nats.Option{
		dialer, nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(natsRetryDelay), nats.PingInterval(natsPingEvery),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Warn("NATS reports an error", "error", err)
		}),
	}
}

// awaitNATS repeats attempt for as long as it finds that NATS is not there yet.
func awaitNATS(ctx context.Context, logger *slog.Logger, attempt func() error) error {
	for logged := ""; ; {
		err := attempt()
		if err == nil || ctx.Err() != nil || !isAbsence(err) {
			return err
		}
		if err.Error() != logged {
			logged = err.Error()
			logger.Warn("waiting for NATS", "error", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(natsRetryDelay):
		}
	}
}

// isAbsence tells the errors of a NATS that is down, or still electing its leaders,
// from those that somebody has to put right.
func isAbsence(err error) bool {
	const codeNoLeader, codeNoPeers jetstream.ErrorCode = 10008, 10005
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode == codeNoLeader || refusal.ErrorCode == codeNoPeers
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && (failure.Op == "dial" || failure.Timeout()) {
		return true
	}
	for _, absence := range []error{
		nats.ErrNoServers, nats.ErrNoResponders, nats.ErrTimeout, durable.ErrUnavailable, context.DeadlineExceeded, io.EOF, syscall.ECONNRESET,
	} {
		if errors.Is(err, absence) {
			return !errors.Is(err, nats.ErrTLS)
		}
	}
	return false
}

func refuseLocalDurables(dir string) error {
	found, err := pebblestore.HasDurables(dir)
	if errors.Is(err, pebblestore.ErrInUse) {
		return fmt.Errorf("%w; give this node a --data-dir of its own, which it will leave empty", err)
	}
	if found {
		return fmt.Errorf("%s holds durables, which a cluster would not see: "+
			"start without --nats, and drain or delete them first (pubsub durables list)", dir)
	}
	return err
}

func (f *clusterFlags) options() ([]nats.Option, error) {
	options := []nats.Option{nats.Name("pubsub " + f.Cluster)}
	if f.NATSCreds != "" {
		options = append(options, nats.UserCredentials(f.NATSCreds))
	}
	if f.NATSNkey != "" {
		option, err := nats.NkeyOptionFromSeed(f.NATSNkey)
		if err != nil {
			return nil, fmt.Errorf("--nats-nkey: %w", err)
		}
		options = append(options, option)
	}
	if f.NATSTLSCA != "" {
		options = append(options, nats.RootCAs(f.NATSTLSCA))
	}
	if (f.NATSTLSCert == "") != (f.NATSTLSKey == "") {
		return nil, errors.New("--nats-tls-cert and --nats-tls-key go together")
	}
	if f.NATSTLSCert != "" {
		options = append(options, nats.ClientCert(f.NATSTLSCert, f.NATSTLSKey))
	}
	return options, nil
}
