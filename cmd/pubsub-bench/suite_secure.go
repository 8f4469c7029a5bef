package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/internal/testcert"
)

// usersFile has one user, whose grants cover the workloads' names by a prefix.
const usersFile = `- name: bench
  token_sha256: "%x"
  publish: [news, "orders.*", "user.*"]
  subscribe: [news, "orders.*", "user.*"]
`

func init() {
	register("secure", suite{
		about: "The core workloads with users and metrics, beside pubsub's own defaults; then with TLS, beside the peers with TLS.",
		run:   runSecure,
	})
}

func runSecure(ctx context.Context, h *harness) error {
	directory, err := os.MkdirTemp("", "pubsub-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)

	token, users := rand.Text(), filepath.Join(directory, "users.yaml")
	if err := os.WriteFile(users, fmt.Appendf(nil, usersFile, sha256.Sum256([]byte(token))), 0o600); err != nil {
		return err
	}
	guarded := pubsubServer("--users", users, "--http-listen", loopback+":0").variant("users+metrics")
	err = h.run(ctx, coreBenchmarks(", users and metrics", []system{
		{guarded, pubsubDriver{[]client.Option{client.WithToken(token)}}, subject},
		{pubsubServer(), pubsubDriver{}, peer},
	})...)
	if err != nil {
		return err
	}

	authority, err := testcert.New(directory)
	if err != nil {
		return err
	}
	return h.run(ctx, coreBenchmarks(", TLS", systemsWithTLS(authority))...)
}

func systemsWithTLS(authority *testcert.Authority) []system {
	cert, key, trust := authority.Server.CertFile, authority.Server.KeyFile, authority.ClientConfig()
	redisWithTLS := func(p *program) system {
		return system{singleServer(p, nil, func(_, port string) []string {
			return []string{
				"--bind", loopback, "--port", "0", "--save", "",
				"--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no",
			}
		}), rueidisDriver{trust}, peer}
	}
	return []system{
		{pubsubServer("--tls-cert", cert, "--tls-key", key), pubsubDriver{[]client.Option{client.WithTLS(trust)}}, subject},
		redisWithTLS(redisProgram),
		redisWithTLS(valkeyProgram),
		{natsServer("--tls", "--tlscert", cert, "--tlskey", key), natsDriver{[]nats.Option{nats.Secure(trust)}}, peer},
	}
}
