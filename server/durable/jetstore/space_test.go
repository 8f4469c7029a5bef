package jetstore_test

import (
	"bytes"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

// room is the storage, for one copy, of a NATS that a test fills.
const room = 6 << 20

func smallServers(t *testing.T, count int) *natstest.Servers {
	return natstest.Start(t, count, func(o *server.Options) { o.JetStreamMaxStore = room })
}

func limitAccount(t *testing.T, servers *natstest.Servers, limit int64) *natstest.Servers {
	for i := range servers.URLs() {
		if err := servers.Server(i).GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{
			"": {MaxStore: limit, MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1},
		}); err != nil {
			t.Fatal(err)
		}
	}
	return servers
}

func TestAFullNATSRefusesPublishesAndCanBeDrained(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T) *natstest.Servers{
		"OneServer":        func(t *testing.T) *natstest.Servers { return smallServers(t, 1) },
		"ThreeServers":     func(t *testing.T) *natstest.Servers { return smallServers(t, 3) },
		"AnAccountOnOne":   func(t *testing.T) *natstest.Servers { return limitAccount(t, natstest.Start(t, 1), room) },
		"AnAccountOnThree": func(t *testing.T) *natstest.Servers { return limitAccount(t, natstest.Start(t, 3), 3*room) },
	}, func(t *testing.T, start func(*testing.T) *natstest.Servers) {
		servers := start(t)
		a := join(t, servers, "c")
		a.Put(durable.Settings{Name: "d"})
		var stored []string
		for {
			payload := strconv.Itoa(len(stored)) + strings.Repeat("x", room/25)
			if err := a.tryPublish("d", payload); err != nil {
				a.Refused(err, durable.ErrFull, `"d"`, "90%")
				break
			}
			stored = append(stored, payload)
		}
		if len(stored) < 15 {
			t.Fatalf("NATS has room for 25 messages, and %d were taken", len(stored))
		}

		b := join(t, servers, "c")
		r := b.Attach("d", "", 0)
		r.Handle(stored...)
		b.Must(r.Detach(durable.Detached))
		b.WantBacklog("d", 0)
		a.eventually("there is room", func() bool { return a.tryPublish("d", stored[0]) == nil })
	})
}

func TestOnFiveServersANodeAsksForAnAccountLimitAndLeavesNoProbe(t *testing.T) {
	t.Parallel()
	conn := natstest.Start(t, 5).Connect()
	var log bytes.Buffer
	h := storetest.NewHarness(t, opener(t, conn, "c"), durable.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	h.Put(durable.Settings{Name: "d"})
	h.Publish("d", "1")
	h.Must(h.Store.Close())
	if !strings.Contains(log.String(), "give the account a storage limit") {
		t.Errorf("the log is %q", &log)
	}
	js, err := jetstream.New(conn)
	h.Must(err)
	_, err = js.Stream(h.Ctx, "pubsub-probe-c")
	h.Refused(err, jetstream.ErrStreamNotFound)
}

func TestABatchThatIsPartlyStoredIsNotCalledRefused(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	a := join(t, servers, "c")
	a.Put(durable.Settings{Name: "d"})
	a.link.blind.Store(true)
	a.refresh()
	// The first write of 4 MiB fits, and nothing of the second.
	limitAccount(t, servers, 4<<20+200<<10)

	payloads := slices.Repeat([]string{strings.Repeat("x", room/25)}, 30)
	a.Refused(a.Store.Append(storetest.Messages("d", payloads...), nil).Wait(a.Ctx), durable.ErrUnavailable, "only part", "out of space")
	if backlog := a.Status("d").Backlog; backlog == 0 || backlog >= int64(len(payloads)) {
		t.Fatalf("%d of %d were stored", backlog, len(payloads))
	}
}

func TestTheShippedConfigurationsSyncAndTheLocalOneIsBounded(t *testing.T) {
	for name, bounded := range map[string]bool{"nats.conf": false, "local.conf": true} {
		options, err := server.ProcessConfigFile("../../../deploy/nats/" + name)
		if err != nil {
			t.Fatal(err)
		}
		if !options.SyncAlways || options.MaxPending == 0 || bounded && options.JetStreamMaxStore <= 0 {
			t.Errorf("%s: sync %t, max_pending %d, max_file_store %d", name, options.SyncAlways, options.MaxPending, options.JetStreamMaxStore)
		}
	}
}
