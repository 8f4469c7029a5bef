package main

import (
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

// serve starts `pubsub serve` on a free port, and returns its address.
func serve(t *testing.T, env []string, flags ...string) (*process, string) {
	t.Helper()
	sh := serverShell(t)
	sh.env = append(sh.env, env...)
	p := sh.start(append([]string{"serve"}, flags...)...)
	for {
		line, err := p.stderr.ReadString('\n')
		if err != nil {
			t.Fatalf("the server ended with %q", line)
		}
		if strings.Contains(line, "serving") {
			return p, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)
		}
	}
}

func serverShell(t *testing.T) *shell {
	sh := shellAt(t, "")
	sh.env = append(sh.env, "PUBSUB_LISTEN=127.0.0.1:0", "XDG_STATE_HOME="+t.TempDir())
	return sh
}

func TestServeExitsCleanlyOnSIGTERMDespiteAStalledReader(t *testing.T) {
	running, addr := serve(t, nil, "--shutdown-grace=1s")
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10)))
	defer conn.Close()
	stub := pubsubv1.NewPubSubClient(conn)
	listen := func(channel string) pubsubv1.PubSub_SubscribeClient {
		stream := must(stub.Subscribe(t.Context()))
		_ = stream.Send(&pubsubv1.SubscribeRequest{
			Command: &pubsubv1.SubscribeRequest_Subscribe{Subscribe: &pubsubv1.ChannelList{Channels: []string{channel}}},
		})
		must(stream.Recv())
		return stream
	}
	listen("stalled")
	healthy := listen("healthy")
	for range 4 {
		must(stub.Publish(t.Context(), &pubsubv1.PublishRequest{Channel: "stalled", Payload: make([]byte, 1<<20)}))
	}

	start := time.Now()
	if err := running.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if _, err := healthy.Recv(); strings.Join(healthy.Trailer().Get("pubsub-reason"), "") != "REASON_SHUTTING_DOWN" {
		t.Errorf("the healthy stream ended with %v", err)
	}
	running.wait().prints("")
	// The server's own tests hold it to the grace exactly, on a simulated clock.
	// This bound allows for a busy machine, and still tells 1s from the default.
	if took := time.Since(start); took > 4*time.Second {
		t.Errorf("took %v", took)
	}
}

func TestServeReadsVariablesAndPrefersFlags(t *testing.T) {
	running, addr := serve(t, []string{"PUBSUB_MAX_PAYLOAD=1KiB", "PUBSUB_MAX_HEADERS=1", "PUBSUB_LOG_FORMAT=json"}, "--max-headers=2")
	sh := shellAt(t, addr)
	sh.run("publish", "news", strings.Repeat("x", 1024), "-H", "a=1", "-H", "b=2").prints("0\n")
	sh.run("publish", "news", strings.Repeat("x", 1025)).fails(exitFailure, "limit is 1024")
	sh.run("publish", "news", "x", "-H", "a=1", "-H", "b=2", "-H", "c=3").fails(exitFailure, "limit is 2")

	if err := running.cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	ended := running.wait()
	ended.prints("")
	if !strings.Contains(ended.stderr, `"msg":"shutting down"`) {
		t.Errorf("the log is not JSON: %s", ended.stderr)
	}
}

func TestServeNamesABadSetting(t *testing.T) {
	sh := serverShell(t)
	for flag, cause := range map[string]string{
		"--max-payload=lots": "32MiB",
		"--slow-grace=5":     "--slow-grace",
		"--log-level=loud":   "--log-level",
		"--log-format=xml":   "json",
	} {
		sh.run("serve", flag).fails(exitUsage, cause)
	}
	for flag, cause := range map[string]string{
		"--max-payload=8MiB":   "4194304",
		"--buffer=1MiB":        "buffer",
		"--shutdown-grace=-1s": "negative",
		"--listen=":            "--listen",
		"--max-streams=0":      "streams",
		"--listen=127.0.0.1":   "missing port",
	} {
		sh.run("serve", flag).fails(exitFailure, cause)
	}
	sh.run("serve", "--max-request-items=1000").fails(exitUsage, "8192")
	sh.env = append(sh.env, "PUBSUB_BUFFER=lots")
	sh.run("serve").fails(exitUsage, "PUBSUB_BUFFER", "lots")
}

func TestServeNamesAPortInUse(t *testing.T) {
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	addr := taken.Addr().String()
	ended := serverShell(t).run("serve", "--listen", addr)
	ended.fails(exitFailure, addr, "in use")
	if strings.Contains(ended.stderr, "shutting down") {
		t.Errorf("a server that never started logged %q", ended.stderr)
	}
}
