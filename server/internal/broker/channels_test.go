package broker_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/internal/broker"
)

type silentEncoder struct{}

func (silentEncoder) AppendMessages(dst []byte, _ string, _ []hub.Message) []byte { return dst }
func (silentEncoder) AppendConfirmation(dst []byte, _ hub.Confirmation) []byte    { return dst }

// subscribedTo returns a caller of a new broker on which the channels have a subscriber.
func subscribedTo(tb testing.TB, channels []string) *broker.Caller {
	b := broker.New(broker.Config{Logger: slog.New(slog.DiscardHandler)})
	tb.Cleanup(b.Close)
	caller, err := b.Authenticate("", nil)
	if err != nil {
		tb.Fatal(err)
	}
	subscriber, err := caller.NewSubscriber(broker.Peer{}, silentEncoder{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(subscriber.Close)
	for _, channel := range channels {
		if err := subscriber.Subscribe(hub.Topic{Name: channel}); err != nil {
			tb.Fatal(err)
		}
	}
	return caller
}

func listAll(tb testing.TB, caller *broker.Caller, all []string) []string {
	for page := (broker.Page{Size: 1 << 16}); ; {
		channels, next, err := caller.ListChannels(page)
		if err != nil {
			tb.Fatal(err)
		}
		if all, page.Token = append(all, channels...), next; next == "" {
			return all
		}
	}
}

func TestChannelsOfAnyShapeAreListedInByteOrder(t *testing.T) {
	pieces := []string{"a", "b", "\x00", "\x7f", "é", "新", "user.", "a long shared part."}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var channels []string
		for range 150 * seed {
			var name strings.Builder
			for range 1 + random.IntN(8) {
				name.WriteString(pieces[random.IntN(1+int(seed)%len(pieces))])
			}
			channels = append(channels, name.String(), "z"+strings.Repeat("\x00", random.IntN(60)))
		}
		got := listAll(t, subscribedTo(t, channels), nil)
		slices.Sort(channels)
		if want := slices.Compact(channels); !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d listed, want %d; in order: %t", seed, len(got), len(want), slices.IsSorted(got))
		}
	}
}

func BenchmarkListChannels(b *testing.B) {
	channels := make([]string, 100_000)
	for i := range channels {
		channels[i] = fmt.Sprintf("user.%d.feed", i)
	}
	caller := subscribedTo(b, channels)
	b.ReportAllocs()
	for b.Loop() {
		channels = listAll(b, caller, channels[:0])
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(channels)), "ns/name")
}
