package server_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/servertest"
)

// grants holds each user's keys in the users file. There is also a user "root", who
// may do everything.
type grants map[string]string

const everyRight = `admin: true, publish: ["*"], subscribe: ["*"], group: ["*"], consume: ["*"], manage: ["*"]`

func tokenOf(user string) string { return "hush-" + user }

func (g grants) users() *auth.Users {
	var file strings.Builder
	write := func(user, keys string) {
		if !strings.Contains(keys, "certificate") {
			keys = fmt.Sprintf(`token_sha256: "%x", %s`, sha256.Sum256([]byte(tokenOf(user))), keys)
		}
		fmt.Fprintf(&file, "- {name: %s, %s}\n", user, keys)
	}
	write("root", everyRight)
	for user, keys := range g {
		write(user, keys)
	}
	return must(auth.Parse("users.yaml", []byte(file.String())))
}

func (g grants) apply(c *server.Config) { c.Users = g.users() }

func (g grants) reload(t *testing.T, s *servertest.Server) {
	t.Helper()
	if err := s.SetUsers(g.users()); err != nil {
		t.Fatal(err)
	}
}

func authorized(ctx context.Context, authorization string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", authorization))
}

// as returns a peer on the same connection whose calls carry a user's token.
func (p *peer) as(user string) *peer {
	other := *p
	other.ctx = authorized(p.ctx, "Bearer "+tokenOf(user))
	return &other
}

func (k *keeper) as(user string) *keeper {
	other := *k
	other.peer = k.peer.as(user)
	return &other
}

func (e ending) isDenied(words ...string) {
	e.t.Helper()
	e.is(codes.PermissionDenied, pubsubv1.Reason_REASON_DENIED, words...)
}

func (e ending) isUnauthenticated(words ...string) {
	e.t.Helper()
	e.is(codes.Unauthenticated, pubsubv1.Reason_REASON_UNAUTHENTICATED, words...)
}

func (s *subscriber) expectDenial(name string) *subscriber {
	s.t.Helper()
	if got := s.expectRejection(pubsubv1.Reason_REASON_DENIED).GetName(); got != name {
		s.t.Fatalf("%q was denied, want %q", got, name)
	}
	return s
}

// outcomesOf describes a batch's counts and failures.
func outcomesOf(response *pubsubv1.PublishStreamResponse) string {
	outcomes := make([]string, len(response.GetReceivers()))
	for i, receivers := range response.GetReceivers() {
		outcomes[i] = fmt.Sprint(receivers)
	}
	for _, failure := range response.GetFailures() {
		outcomes[failure.GetIndex()] = strings.TrimPrefix(failure.GetReason().String(), "REASON_")
	}
	return strings.Join(outcomes, " ")
}

func wantPrinted(t *testing.T, got any, want string) {
	t.Helper()
	if printed := fmt.Sprint(got); printed != want {
		t.Errorf("got %s, want %s", printed, want)
	}
}
