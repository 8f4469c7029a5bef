//go:build interop

package interop_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
)

var languages = []string{"go", "python", "node", "java"}

func python() string {
	return cmp.Or(os.Getenv("PYTHON"), filepath.Join(root, ".tools/python/bin/python"))
}

// shop starts one service of a language's example.
func shop(t *testing.T, language, address string, arguments ...string) *process {
	t.Helper()
	command := map[string][]string{
		"go":     {filepath.Join(binaries, "shop")},
		"python": {python(), filepath.Join(root, "examples/python/shop.py")},
		"node":   {"node", filepath.Join(root, "examples/node/build/src/shop.js")},
		"java":   {"java", "-jar", filepath.Join(root, "examples/java/target/shop.jar")},
	}[language]
	return start(t, []string{"PUBSUB_SERVER=" + address}, slices.Concat(command, arguments)...)
}

func inEveryLanguage(t *testing.T, test func(t *testing.T, language string)) {
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			test(t, language)
		})
	}
}

// An order is a file, whose name travels in a header.
type order struct {
	path    string
	payload []byte
}

func newOrder(t *testing.T, name string, payload []byte) order {
	return order{writeFile(t, filepath.Join(t.TempDir(), name), payload), payload}
}

// line is what a service prints when the order reaches it whole.
func (o order) line(verb, channel string) string {
	return fmt.Sprintf("%s %s %s %x", verb, channel, filepath.Base(o.path), sha256.Sum256(o.payload))
}

func noise(size int) []byte {
	payload := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload) // it never fails
	return payload
}

func (s *server) putDurable(json string) {
	s.t.Helper()
	start(s.t, nil, "grpcurl", "-plaintext", "-d", `{"durable": `+json+`}`, s.address, "pubsub.v1.Durables/PutDurable").output()
}

// awaitDurable waits until a durable has this backlog and this many consumers.
func (s *server) awaitDurable(name string, backlog int64, consumers int32) {
	s.t.Helper()
	connection, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		s.t.Fatal(err)
	}
	defer connection.Close()
	s.await(fmt.Sprintf("%s with a backlog of %d and %d consumers", name, backlog, consumers), func() bool {
		list, _ := pubsubv1.NewDurablesClient(connection).ListDurables(s.t.Context(), &pubsubv1.ListDurablesRequest{Pattern: name})
		return slices.ContainsFunc(list.GetDurables(), func(d *pubsubv1.DurableStatus) bool {
			return d.GetBacklog() == backlog && d.GetConsumers() == consumers
		})
	})
}

func TestEveryLanguageReachesEveryOther(t *testing.T) {
	t.Parallel()
	orders := []order{
		newOrder(t, "binary", append([]byte{0, 0xff, 0xc0, '\r', '\n'}, noise(4096)...)),
		newOrder(t, "empty", nil),
		newOrder(t, "订单", []byte("你好，世界")),
	}
	for i := range 5 { // together, more than a request or a response may hold
		orders = append(orders, newOrder(t, fmt.Sprint("large-", i), noise(1<<20)))
	}
	var paths []string
	for _, o := range orders {
		paths = append(paths, o.path)
	}

	inEveryLanguage(t, func(t *testing.T, receiver string) {
		s := serve(t)
		cache, bill := shop(t, receiver, s.address, "cache"), shop(t, receiver, s.address, "bill")
		cache.expect("cleared 0")
		s.awaitDurable("billing", 0, 1)
		for _, sender := range languages {
			channel := "orders.华东." + sender
			send := func(orders []order, paths ...string) {
				publisher := shop(t, sender, s.address, append([]string{"order", channel}, paths...)...)
				publisher.expect(fmt.Sprintf("published %d, received %[1]d", len(orders)))
				publisher.output()
				for _, o := range orders {
					cache.expect(o.line("cached", channel))
					bill.expect(o.line("billed", channel))
				}
			}
			send(orders, paths...)
			// Over the four receivers, each sender publishes each kind of payload by itself too.
			single := orders[slices.Index(languages, receiver)]
			send([]order{single}, single.path)
		}
		s.publish("cache.clear", "")
		cache.expect(fmt.Sprint("cleared ", len(orders)))
		s.awaitDurable("billing", 0, 1)
	})
}

func TestTheShopSurvivesRestarts(t *testing.T) {
	t.Parallel()
	inEveryLanguage(t, func(t *testing.T, language string) {
		next := func(steps int) string { return languages[(slices.Index(languages, language)+steps)%len(languages)] }
		s := serve(t)
		cache, bill := shop(t, language, s.address, "cache"), shop(t, next(1), s.address, "bill")
		place := func(name string) (billed string) {
			o := newOrder(t, name, []byte(`{"total": 42}`))
			shop(t, next(2), s.address, "order", "orders.eu", o.path).output()
			cache.expect(o.line("cached", "orders.eu"))
			return o.line("billed", "orders.eu")
		}
		cache.expect("cleared 0")
		s.awaitDurable("billing", 0, 1)

		bill.stop(syscall.SIGKILL)
		missed := place("while-billing-is-down")
		s.restart(syscall.SIGKILL)
		cache.expect("cleared 1")
		bill = shop(t, next(1), s.address, "bill")
		bill.expect(missed)
		s.awaitDurable("billing", 0, 1)

		s.restart(syscall.SIGTERM)
		cache.expect("cleared 0")
		cache.expectLogged("stream ended (REASON_SHUTTING_DOWN)")
		bill.expect(place("after-a-restart"))

		s.publish("orders.eu", "an order with no name")
		s.awaitDurable("billing.dead", 1, 0)
		s.awaitDurable("billing", 0, 1)
	})
}

func TestAConsumerTellsOfDroppedMessages(t *testing.T) {
	t.Parallel()
	inEveryLanguage(t, func(t *testing.T, language string) {
		s := serve(t)
		s.putDurable(`{"name": "billing", "patterns": ["orders.*"], "max_failures": 3, "max_bytes": 10000, "drop_oldest": true}`)
		older, newer := newOrder(t, "older", noise(6000)), newOrder(t, "newer", noise(6000))
		shop(t, "go", s.address, "order", "orders.eu", older.path, newer.path).output()
		bill := shop(t, language, s.address, "bill")
		bill.expect(newer.line("billed", "orders.eu"))
		bill.expectLogged("dropped its oldest messages")
	})
}

func TestPythonRaisesTheErrorOfWhatItWasGivenToPublish(t *testing.T) {
	t.Parallel()
	const program = `
import asyncio, sys, bus

async def main() -> None:
    async with bus.connect(sys.argv[1]) as connection:
        await bus.publish_all(connection, (("news", bytes(1 // n), None) for n in (1, 0)))

try:
    asyncio.run(main())
except ZeroDivisionError:
    print("raised")
`
	start(t, []string{"PYTHONPATH=" + filepath.Join(root, "examples/python")}, python(), "-c", program, serve(t).address).expect("raised")
}

func TestARefusalEndsAServiceAndNamesItsCause(t *testing.T) {
	t.Parallel()
	inEveryLanguage(t, func(t *testing.T, language string) {
		s := serve(t)
		refused := func(cause string, arguments ...string) {
			t.Helper()
			p := shop(t, language, s.address, arguments...)
			if p.exitCode() == 0 || !strings.Contains(p.stderr.String(), cause) {
				t.Errorf("want a failure that mentions %q from %s", cause, p)
			}
		}
		small, tooLarge := newOrder(t, "small", nil), newOrder(t, "too-large", noise(1<<20+1))
		refused("payload", "order", "orders.eu", tooLarge.path)
		refused("payload", "order", "orders.eu", tooLarge.path, small.path)

		s.putDurable(`{"name": "billing", "channels": ["other"]}`)
		refused("billing", "bill")
	})
}
