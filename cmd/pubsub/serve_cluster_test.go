//go:build unix

package main

import (
	"crypto/tls"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pubsub/pubsub/client"
	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/internal/testcert"
)

// A clusterNode is a process, and a connection to it that retries nothing.
type clusterNode struct {
	*process
	conn *grpc.ClientConn
	pubsubv1.PubSubClient
}

func startClusterNode(t *testing.T, url string) clusterNode {
	p, addr := serve(t, nil, "--nats", url)
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return clusterNode{p, conn, pubsubv1.NewPubSubClient(conn)}
}

func (n clusterNode) signal(signal syscall.Signal) {
	if err := n.cmd.Process.Signal(signal); err != nil {
		n.t.Fatal(err)
	}
}

func (n clusterNode) freeze() {
	n.signal(syscall.SIGSTOP)
	must(syscall.Wait4(n.cmd.Process.Pid, nil, syscall.WUNTRACED, nil))
}

func (n clusterNode) subscribe(channel, group string) pubsubv1.PubSub_SubscribeClient {
	stream := must(n.Subscribe(n.t.Context()))
	_ = stream.Send(&pubsubv1.SubscribeRequest{
		Command: &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: []string{channel}, Group: group}},
	})
	must(stream.Recv())
	return stream
}

func (n clusterNode) publish(channel, payload string, want int32) {
	n.t.Helper()
	response, err := n.Publish(n.t.Context(), &pubsubv1.PublishRequest{Channel: channel, Payload: []byte(payload)})
	if err != nil || response.GetReceivers() != want {
		n.t.Fatalf("publishing %q: %v (%v), want %d receivers", payload, response, err, want)
	}
}

func TestAClusterOutlivesEachNodeBeingFrozenKilledAndRestarted(t *testing.T) {
	t.Parallel()
	urls := natstest.Start(t, 3).URLs()
	a, b, c := startClusterNode(t, urls[0]), startClusterNode(t, urls[1]), startClusterNode(t, urls[2])
	bystander := a.subscribe("news", "")

	// The others go on without a frozen node, which then delivers nothing more.
	frozen := c.subscribe("news", "")
	health := must(grpc_health_v1.NewHealthClient(c.conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
	must(health.Recv())
	late := must(c.PublishStream(t.Context()))
	c.freeze()
	b.publish("news", "0", 1)
	_ = late.Send(&pubsubv1.PublishStreamRequest{Messages: []*pubsubv1.PublishRequest{{Channel: "news", Text: "after the hole"}}})
	c.signal(syscall.SIGCONT)
	if got, err := frozen.Recv(); err == nil || !slices.Contains(frozen.Trailer().Get("pubsub-reason"), string(client.ReasonUnavailable)) {
		t.Fatalf("a stream on the frozen node got %v (%v)", got, err)
	}
	for _, want := range []string{"NOT_SERVING", "SERVING"} {
		if got := must(health.Recv()).GetStatus().String(); got != want {
			t.Fatalf("health is %s, want %s", got, want)
		}
	}
	c.subscribe("news", "")
	b.publish("news", "1", 2)

	// A message that only a dead node had for a group is not counted as delivered.
	b.subscribe("jobs", "workers")
	b.signal(syscall.SIGKILL)
	b.wait()
	if response, err := c.Publish(t.Context(), &pubsubv1.PublishRequest{Channel: "jobs"}); response.GetReceivers() != 0 {
		t.Fatalf("a dead node's group was counted (%v)", err)
	}
	c.publish("news", "2", 2)
	b = startClusterNode(t, urls[1])
	b.publish("news", "3", 2)

	c.signal(syscall.SIGTERM)
	c.wait().prints("")
	b.publish("news", "4", 1)
	for next := 0; next <= 4; {
		for _, event := range must(bystander.Recv()).GetEvents() {
			if got := string(event.GetMessage().GetPayload()); got != strconv.Itoa(next) {
				t.Fatalf("the bystander got %q, want %d", got, next)
			}
			next++
		}
	}
}

func (p *process) awaitLog(want string) (log string) {
	p.t.Helper()
	for !strings.Contains(log, want) {
		line, err := p.stderr.ReadString('\n')
		if log += line; err != nil {
			p.t.Fatalf("the log lacks %q: %s", want, log)
		}
	}
	return log
}

func TestANodeWaitsForNATSAndListensOnlyOnceItHasJoined(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	servers.Stop(0)
	sh := serverShell(t)
	stopped, patient := sh.start("serve", "--nats", servers.URL()), serverShell(t).start("serve", "--nats", servers.URL())
	stopped.awaitLog("waiting for NATS")
	if err := stopped.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	stopped.wait().prints("")

	log := patient.awaitLog("waiting for NATS")
	servers.Restart(0)
	if log += patient.awaitLog("joined the cluster"); strings.Contains(log, "serving") {
		t.Errorf("it listened too soon: %s", log)
	}
	patient.awaitLog("serving")
}

func TestANodeUsesNATSCredentialsAndTLSAndLogsNoSecret(t *testing.T) {
	t.Parallel()
	authority := must(testcert.New(t.TempDir()))
	pair := must(authority.Client("node"))
	servers := natstest.Start(t, 1, func(o *natsserver.Options) {
		o.Username, o.Password, o.TLSConfig, o.TLSTimeout, o.AuthTimeout = "node", "s3cret", authority.ServerConfig(), 30, 30
		o.TLSConfig.ClientAuth = tls.RequireAndVerifyClientCert
	})
	with := func(password string) string { return strings.Replace(servers.URL(), "//", "//node:"+password+"@", 1) }
	trust, identity := []string{"--nats-tls-ca", authority.CAFile}, []string{"--nats-tls-cert", pair.CertFile, "--nats-tls-key", pair.KeyFile}
	sh := serverShell(t)
	for cause, flags := range map[string][]string{
		"Authorization Violation": slices.Concat([]string{"--nats", with("s3cret2")}, trust, identity),
		"unknown authority":       slices.Concat([]string{"--nats", with("s3cret")}, identity),
		"percent-encode":          {"--nats", with("s3cret/%")},
		"list of URLs":            {"--nats", with("1,s3cret")},
	} {
		ended := sh.run(append([]string{"serve"}, flags...)...)
		if ended.fails(exitFailure, cause); strings.Contains(ended.stderr, "s3cret") {
			t.Errorf("the password is in %q", ended.stderr)
		}
	}
	if log := sh.start(slices.Concat([]string{"serve", "--nats", with("s3cret")}, trust, identity)...).awaitLog("serving"); strings.Contains(log, "s3cret") {
		t.Errorf("the password is in %q", log)
	}
}

func TestANodeNamesWhatKeepsItFromJoining(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	plain := natstest.Start(t, 1, func(o *natsserver.Options) { o.JetStream = false })
	must(must(jetstream.New(servers.Connect())).CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "pubsub-durables-newer", Metadata: map[string]string{"pubsub_format": "99"},
	}))
	local := t.TempDir()
	single, addr := serve(t, nil, "--data-dir", local)
	if created := shellAt(t, addr).run("durables", "put", "billing", "-c", "orders"); created.code != 0 {
		t.Fatal(created.stderr)
	}
	_ = single.cmd.Process.Signal(syscall.SIGTERM)
	single.wait()

	missing, sh := filepath.Join(t.TempDir(), "missing"), serverShell(t)
	for flag, cause := range map[string]string{
		"--cluster=a.b":              "letters, digits",
		"--cluster=newer":            `version "99"`,
		"--data-dir=" + local:        "drain or delete them first",
		"--nats-creds=" + missing:    missing,
		"--nats-nkey=" + missing:     missing,
		"--nats-tls-ca=" + missing:   missing,
		"--nats-tls-cert=" + missing: "go together",
		"--nats=" + plain.URL():      "no JetStream",
	} {
		sh.run("serve", "--nats", servers.URL(), flag).fails(exitFailure, cause)
	}
	sh.run("serve", "--nats-creds", missing).fails(exitFailure, "need --nats")
}
