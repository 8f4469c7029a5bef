//go:build interop

package interop_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestTheHealthProbeTellsAServingServerFromAStoppedOne(t *testing.T) {
	t.Parallel()
	s := serve(t)
	probe := func(service string) *process {
		return start(t, nil, "grpc-health-probe", "-addr", s.address, "-service", service, "-connect-timeout", "5s", "-rpc-timeout", "5s")
	}
	for _, service := range []string{"", "pubsub.v1.PubSub", "pubsub.v1.Durables"} {
		probe(service).output()
	}
	if p := probe("no.such.Service"); p.exitCode() == 0 {
		t.Errorf("an unknown service is healthy to %s", p)
	}
	s.stop(syscall.SIGTERM)
	if p := probe(""); p.exitCode() == 0 {
		t.Errorf("a stopped server is healthy to %s", p)
	}
}

const readTimeout = 3 * time.Second

// behindNginx returns the address of a proxy that ends a stream after readTimeout of silence.
func behindNginx(t *testing.T, s *server) string {
	address, folder := freeAddress(t), t.TempDir()
	configuration := writeFile(t, filepath.Join(folder, "nginx.conf"), fmt.Appendf(nil, `
		daemon off;
		master_process off;
		pid nginx.pid;
		events {}
		http {
			access_log off;
			client_body_temp_path body;
			proxy_temp_path proxy;
			fastcgi_temp_path fastcgi;
			uwsgi_temp_path uwsgi;
			scgi_temp_path scgi;
			server {
				listen %s http2;
				client_max_body_size 0;
				location / {
					grpc_pass grpc://%s;
					grpc_read_timeout %dms;
				}
			}
		}`, address, s.address, readTimeout.Milliseconds()))
	start(t, nil, "nginx", "-p", folder, "-c", configuration, "-e", "stderr").
		await("a listener", func() bool { return listening(address) })
	return address
}

func TestHeartbeatsKeepQuietStreamsOpenThroughNginx(t *testing.T) {
	t.Parallel()
	s := serve(t, "--heartbeat", (readTimeout / 6).String())
	proxy := behindNginx(t, s)
	var caches []*process
	for _, language := range languages {
		cache := shop(t, language, proxy, "cache")
		cache.expect("cleared 0")
		caches = append(caches, cache)
	}
	bill := shop(t, "python", proxy, "bill")
	s.awaitDurable("billing", 0, 1)

	<-time.After(readTimeout * 5 / 2) // the silence is what is tested

	o := newOrder(t, "large", noise(1<<20))
	shop(t, "node", proxy, "order", "orders.eu", o.path, o.path).output()
	for _, cache := range caches {
		cache.expect(o.line("cached", "orders.eu")) // a new stream would have said "cleared" first
	}
	bill.expect(o.line("billed", "orders.eu"))
	if strings.Contains(bill.stderr.String(), "stream ended") {
		t.Errorf("the stream did not last for %s", bill)
	}
}

func TestNginxEndsAQuietStreamThatHasNoHeartbeats(t *testing.T) {
	t.Parallel()
	cache := shop(t, "python", behindNginx(t, serve(t, "--heartbeat", "1h")), "cache")
	cache.expect("cleared 0", "cleared 0")
	cache.expectLogged("stream ended")
}
