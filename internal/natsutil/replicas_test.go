package natsutil_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/internal/natsutil"
)

// wantCopies creates a stream and checks how many copies were asked for last.
func wantCopies(t *testing.T, servers *natstest.Servers, want int) {
	t.Helper()
	js, err := jetstream.New(servers.Connect())
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	var asked int
	err = natsutil.WithReplicas(func(replicas int) error {
		asked = replicas
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "stream", Replicas: replicas})
		return err
	})
	if asked != want {
		t.Fatalf("asked for %d copies (%v), want %d", asked, err, want)
	}
}

func TestEachServerUpToThreeGetsACopy(t *testing.T) {
	for count := 1; count <= 4; count++ {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			t.Parallel()
			wantCopies(t, natstest.Start(t, count), min(count, 3))
		})
	}
}

func TestAServerThatIsDownStillCounts(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	servers.Stop(2)
	servers.Wait()
	wantCopies(t, servers, 3)
	servers.Restart(2)
	servers.Wait()
}
