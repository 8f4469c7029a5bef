package child_test

import (
	"context"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pubsub/pubsub/internal/child"
)

func start(ctx context.Context, t *testing.T, log, script string) *child.Process {
	p, err := child.Start(child.Command(ctx, "/bin/sh", "-c", script), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Stop(context.Background(), syscall.SIGKILL) })
	return p
}

func TestAChildIsAwaitedByItsOwnLinesOfASharedLog(t *testing.T) {
	t.Setenv("PUBSUB_LISTEN", "inherited")
	log := filepath.Join(t.TempDir(), "log")
	start(t.Context(), t, log, "echo msg=serving protocol=grpc address=old").Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p := start(ctx, t, log, "echo msg=serving protocol=redis address=new$PUBSUB_LISTEN >&2; exec sleep 60")
	if got, err := p.Addresses(ctx, 1); err != nil || len(got) != 1 || got["redis"] != "new" {
		t.Errorf("got %v, %v", got, err)
	}
	if cancel(); p.Wait().Success() {
		t.Error("it outlived its context")
	}
}

func TestWaitingEndsWithTheChild(t *testing.T) {
	p := start(t.Context(), t, filepath.Join(t.TempDir(), "log"), "exit 3")
	if _, err := p.Addresses(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("got %v", err)
	}
}
