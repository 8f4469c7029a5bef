package client_test

import (
	"runtime"
	"testing"

	"github.com/pubsub/pubsub/client"
	"github.com/pubsub/pubsub/server/servertest"
)

// These run over loopback TCP, with the server in the same process.

func connect(b *testing.B) (publisher, subscriber *client.Client) {
	b.Helper()
	b.ReportAllocs()
	server := servertest.Listen(b)
	return server.Client(), server.Client()
}

func BenchmarkThroughput(b *testing.B) {
	publisher, subscriber := connect(b)
	sub := subscribe(b, subscriber, client.Channel("a"))
	b.ResetTimer()
	published := make(chan error)
	go func() { published <- flood(b.Context(), publisher, "a", b.N, 128) }()
	for m, err := range sub.Messages(b.Context()) {
		if err != nil {
			b.Fatal(err)
		}
		if number(m) == b.N-1 {
			break
		}
	}
	check(b, <-published)
}

func BenchmarkRoundTrip(b *testing.B) {
	publisher, subscriber := connect(b)
	sub := subscribe(b, subscriber, client.Channel("a"))
	p := publisher.Publisher(b.Context())
	m := client.Message{Channel: "a", Payload: make([]byte, 128)}
	for b.Loop() {
		err := p.Send(m)
		if err == nil {
			_, err = next(b.Context(), sub)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkPublishParallel(b *testing.B) {
	c, _ := connect(b)
	payload := make([]byte, 128)
	b.SetParallelism(max(1, 64/runtime.GOMAXPROCS(0)))
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := c.Publish(b.Context(), "a", payload); err != nil {
				b.Error(err)
				return
			}
		}
	})
}

func BenchmarkConsume(b *testing.B) {
	c := servertest.Listen(b, withDurables).Client()
	fillJobs(b, c, jobs)
	check(b, flood(b.Context(), c, "a", b.N, 128))
	b.ReportAllocs()
	b.ResetTimer()
	consumeNumbers(b, c, b.N)
}
