package hub_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/pubsub/pubsub/hub"
)

const benchmarkBatch = 256

// A bench publishes one batch and empties the mailboxes in the same goroutine, so
// that it measures the hub's work and not the scheduler's.
type bench struct {
	b           *testing.B
	publisher   *hub.Publisher
	subscribers []*hub.Subscriber
	batch       []hub.Message
	receivers   [benchmarkBatch]int32
	chunks      []*hub.Chunk
}

func newBench(b *testing.B, h *hub.Hub, name string, subscribers int) *bench {
	x := &bench{b: b, publisher: h.NewPublisher(), batch: numbered(name, 0, benchmarkBatch, 128)}
	for range subscribers {
		x.subscribers = append(x.subscribers, newReader(b, h, channel(name)).Subscriber)
	}
	return x
}

func (x *bench) round() {
	if err := x.publisher.PublishBatch(x.b.Context(), x.batch, x.receivers[:len(x.batch)]); err != nil {
		x.b.Error(err)
	}
	for _, s := range x.subscribers {
		x.chunks, _ = s.Take(x.chunks[:0], math.MaxInt)
		for _, c := range x.chunks {
			c.Release()
		}
	}
}

func (x *bench) run(receivers int) {
	x.b.ReportAllocs()
	for x.b.Loop() {
		x.round()
	}
	want(x.b, "receivers", int(x.receivers[0]), receivers)
	x.b.ReportMetric(float64(x.b.Elapsed())/float64(x.b.N*len(x.batch)*receivers), "ns/delivery")
}

func BenchmarkOneToOne(b *testing.B) { newBench(b, hub.New(hub.Options{}), "c", 1).run(1) }

func BenchmarkFanOut(b *testing.B) { newBench(b, hub.New(hub.Options{}), "c", 100).run(100) }

// Each of 10,000 channels has 2 of 50 subscribers.
func BenchmarkSpread(b *testing.B) { scatter(b, 2, channel, "user.%d.feed") }

// Each of 10,000 channels matches the pattern of 1 of 50 subscribers.
func BenchmarkPatterns(b *testing.B) { scatter(b, 1, pattern, "user.%d.*") }

// scatter publishes to channels in random order.
func scatter(b *testing.B, audience int, topic func(string) hub.Topic, format string) {
	x := newBench(b, hub.New(hub.Options{}), "unused", 50)
	random := rand.New(rand.NewPCG(1, 2))
	var channels []string
	for i := range 10_000 {
		for _, s := range random.Perm(len(x.subscribers))[:audience] {
			subscribe(b, x.subscribers[s], topic(fmt.Sprintf(format, i)))
		}
	}
	for i := range 10_000 {
		channels = append(channels, fmt.Sprintf("user.%d.feed", i))
	}
	b.ReportAllocs()
	for b.Loop() {
		for i := range x.batch {
			x.batch[i].Channel = channels[random.IntN(len(channels))]
		}
		x.round()
	}
	want(b, "receivers", int(x.receivers[0]), audience)
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*benchmarkBatch*audience), "ns/delivery")
}

func BenchmarkPublishPastPatterns(b *testing.B) {
	for _, shape := range []string{"user.%d.*", "*.user%d"} {
		for _, patterns := range []int{10, 100_000} {
			b.Run(fmt.Sprintf(shape, patterns), func(b *testing.B) {
				h := hub.New(hub.Options{})
				other := newReader(b, h)
				for i := range patterns {
					subscribe(b, other.Subscriber, pattern(fmt.Sprintf(shape, i)))
				}
				x := newBench(b, h, "user.none.user", 1)
				x.batch = x.batch[:1]
				x.run(1)
			})
		}
	}
}

func BenchmarkSubscribeAndUnsubscribe(b *testing.B) {
	for _, subscribers := range []int{10, 100_000} {
		b.Run(fmt.Sprint(subscribers), func(b *testing.B) {
			x := newBench(b, hub.New(hub.Options{}), "c", subscribers)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				// The same ten come and go, so that cache misses do not hide the trend.
				s := x.subscribers[i%10*(subscribers/10)]
				s.Unsubscribe(hub.Channel, "c")
				if err := s.Subscribe(channel("c")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// Run it with -cpu to see how publishers on separate channels scale, and with
// -mutexprofile to see what they wait for.
func BenchmarkParallelPublishers(b *testing.B) {
	for _, patterns := range []int{0, 10_000} {
		for _, batch := range []int{1, benchmarkBatch} {
			b.Run(fmt.Sprintf("%d patterns/batch of %d", patterns, batch), func(b *testing.B) {
				h := hub.New(hub.Options{})
				other := newReader(b, h)
				for i := range patterns {
					subscribe(b, other.Subscriber, pattern(fmt.Sprintf("user.%d.*", i)))
				}
				benches := make(chan *bench, runtime.GOMAXPROCS(0))
				for i := range cap(benches) {
					benches <- newBench(b, h, fmt.Sprint("channel.", i), 1)
				}
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					x := <-benches
					x.batch = x.batch[:batch]
					for pb.Next() {
						x.round()
					}
				})
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch), "ns/delivery")
			})
		}
	}
}
