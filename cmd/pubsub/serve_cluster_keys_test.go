//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/pubsub/pubsub/internal/natstest"
)

// admitsOnly checks that a node works with the right file for a flag, however its lines
// end, and that NATS refuses it with the wrong one or none.
func admitsOnly(t *testing.T, servers *natstest.Servers, flag string, right, wrong []byte) {
	save := func(content string) string {
		name := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	sh := serverShell(t)
	sh.run("serve", "--nats", servers.URL()).fails(exitFailure, "Authorization Violation")
	sh.run("serve", "--nats", servers.URL(), flag, save(string(wrong))).fails(exitFailure, "Authorization Violation")
	for _, ending := range []string{"\n", "\r\n"} {
		_, addr := serve(t, nil, "--nats", servers.URL(), flag, save(strings.ReplaceAll(string(right)+"\n", "\n", ending)))
		if created := shellAt(t, addr).run("durables", "put", "billing", "-c", "orders"); created.code != 0 {
			t.Fatal(created.stderr)
		}
	}
}

func TestANodeSignsInWithAnNkey(t *testing.T) {
	t.Parallel()
	user := must(nkeys.CreateUser())
	servers := natstest.Start(t, 1, func(o *natsserver.Options) {
		o.Nkeys, o.AuthTimeout = []*natsserver.NkeyUser{{Nkey: must(user.PublicKey())}}, 30
	})
	admitsOnly(t, servers, "--nats-nkey", must(user.Seed()), must(must(nkeys.CreateUser()).Seed()))
}

func TestANodeSignsInWithACredentialsFile(t *testing.T) {
	t.Parallel()
	operator, resolver := must(nkeys.CreateOperator()), new(natsserver.MemAccResolver)
	addAccount := func(storage jwt.JetStreamLimits) nkeys.KeyPair {
		account := must(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(must(account.PublicKey()))
		claims.Limits.JetStreamLimits = storage
		if err := resolver.Store(claims.Subject, must(claims.Encode(operator))); err != nil {
			t.Fatal(err)
		}
		return account
	}
	credentials := func(account nkeys.KeyPair) []byte {
		user := must(nkeys.CreateUser())
		return must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))
	}
	system := addAccount(jwt.JetStreamLimits{})
	account := addAccount(jwt.JetStreamLimits{MemoryStorage: jwt.NoLimit, DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit})
	servers := natstest.Start(t, 1, func(o *natsserver.Options) {
		o.TrustedKeys, o.AccountResolver, o.AuthTimeout = []string{must(operator.PublicKey())}, resolver, 30
		o.SystemAccount = must(system.PublicKey())
	})
	admitsOnly(t, servers, "--nats-creds", credentials(account), credentials(must(nkeys.CreateAccount())))
}
