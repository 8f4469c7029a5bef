package servertest_test

import (
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestServersInMemoryAreSeparateAndLeaveNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := servertest.New(t), servertest.New(t)
		if _, err := first.Client().Subscribe(t.Context(), client.Channel("news")); err != nil {
			t.Fatal(err)
		}
		for s, want := range map[*servertest.Server]int{first: 1, second: 0} {
			if got, err := s.Client().Publish(t.Context(), "news", nil); err != nil || got != want {
				t.Errorf("%d receivers, %v; want %d", got, err, want)
			}
		}
	})
}

func TestListenServesOnLoopback(t *testing.T) {
	s := servertest.Listen(t)
	if host, _, _ := net.SplitHostPort(s.Addr()); host != "127.0.0.1" {
		t.Fatalf("listening on %s", s.Addr())
	}
	c, err := client.New(s.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Publish(t.Context(), "news", nil); err != nil {
		t.Error(err)
	}
}

func TestStartReportsBadSettings(t *testing.T) {
	_, err := servertest.Start(func(c *server.Config) { c.Heartbeat = 0 })
	if err == nil || !strings.Contains(err.Error(), "heartbeat") {
		t.Errorf("got %v", err)
	}
}
