package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/dustin/go-humanize"
)

func init() {
	register("shapes", suite{
		about:  "Pipelined deliveries in other shapes, worst ratio first. Those marked as drawn come from the seed.",
		ranked: true,
		run:    runShapes,
	})
}

var traceHeaders = map[string]string{
	"traceparent":  "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	"content-type": "application/json",
}

func runShapes(ctx context.Context, h *harness) error {
	shapes := []workload{
		broadcast(1, 16), broadcast(1, 1<<10), broadcast(1, 32<<10), broadcast(1, 1<<20),
		broadcast(10, 128), broadcast(10, 1<<20),
		broadcast(100, 16), broadcast(100, 1<<10), broadcast(1000, 128),
	}
	for _, w := range []workload{oneToOne, fanOut, spread} {
		many, withHeaders := w, w
		many.publishers, withHeaders.headers = 16, traceHeaders
		shapes = append(shapes, many, withHeaders)
	}
	var benchmarks []benchmark
	for _, w := range shapes {
		benchmarks = append(benchmarks, w.throughput(w.describe(), standardSystems()))
	}
	random := rand.New(rand.NewPCG(h.Seed, 1))
	for range 5 {
		w := drawShape(random)
		benchmarks = append(benchmarks, w.throughput("drawn: "+w.describe(), standardSystems()))
	}
	return h.run(ctx, benchmarks...)
}

// drawShape makes every order of magnitude as likely as the next.
func drawShape(random *rand.Rand) workload {
	between := func(low, high float64) int { return int(math.Round(low * math.Pow(high/low, random.Float64()))) }
	w := workload{publishers: between(1, 16), channels: between(1, 5000), audience: between(1, 30), payloadSize: between(16, 8<<10)}
	w.subscribers = w.audience * between(1, float64(min(w.channels, 300/w.audience)))
	if random.IntN(4) == 0 {
		w.headers = traceHeaders
	}
	return w
}

func (w workload) describe() string {
	text := fmt.Sprintf("%s, %d to %d", humanize.IBytes(uint64(w.payloadSize)), w.publishers, w.audience)
	if w.channels > 1 {
		text += fmt.Sprintf(" of %d, %d channels", w.subscribers, w.channels)
	}
	if w.headers != nil {
		text += ", headers"
	}
	return text
}
