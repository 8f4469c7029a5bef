package pebblestore_test

import (
	"fmt"
	"testing"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/durable"
	"github.com/pubsub/pubsub/server/durable/storetest"
)

// batchOf makes messages of 128 bytes that do not compress.
func batchOf(channel string, size int) []hub.Message {
	batch := make([]hub.Message, size)
	for i := range batch {
		batch[i] = hub.Message{Channel: channel, Payload: []byte(noise(uint64(i), 128))}
	}
	return batch
}

// withDurables opens a store on disk with that many durables on the channel "c".
func withDurables(b *testing.B, count int) *storetest.Harness {
	h := storetest.NewHarness(b, opener(b.TempDir()), durable.Options{MaxQueueBytes: 1 << 40})
	for i := range count {
		h.Put(durable.Settings{Name: fmt.Sprint(i), Channels: []string{"c"}})
	}
	return h
}

// pipeline appends that many messages, with some batches always unacknowledged.
func pipeline(h *storetest.Harness, messages int) {
	batch := batchOf("c", 1000)
	var commits []durable.Commit
	for ; messages > 0; messages -= len(batch) {
		if commits = append(commits, h.Store.Append(batch[:min(messages, len(batch))], nil)); len(commits) == 32 {
			h.Must(commits[0].Wait(h.Ctx))
			commits = commits[1:]
		}
	}
	h.Must(commits[len(commits)-1].Wait(h.Ctx))
}

func reportRate(b *testing.B) {
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
}

func BenchmarkPipelinedAppend(b *testing.B) {
	for _, durables := range []int{1, 10} {
		b.Run(fmt.Sprint("durables=", durables), func(b *testing.B) {
			h := withDurables(b, durables)
			b.ResetTimer()
			pipeline(h, b.N)
			b.StopTimer()
			reportRate(b)
		})
	}
}

func BenchmarkOneAtATime(b *testing.B) {
	h, one := withDurables(b, 1), batchOf("c", 1)
	for b.Loop() {
		h.Must(h.Store.Append(one, nil).Wait(h.Ctx))
	}
	reportRate(b)
}

func BenchmarkReadAndAck(b *testing.B) {
	h := withDurables(b, 1)
	pipeline(h, b.N)
	r := h.Attach("0", "", 0)
	var sequences []uint64
	b.ResetTimer()
	for left := b.N; left > 0; left -= len(sequences) {
		next, err := r.Next(h.Ctx)
		h.Must(err)
		sequences = sequences[:0]
		for i := range next.Items {
			sequences = append(sequences, next.Items[i].Sequence)
		}
		r.Ack(sequences)
	}
	b.StopTimer()
	reportRate(b)
}

func BenchmarkUnmatchedAppend(b *testing.B) {
	for _, durables := range []int{0, 1, 10_000} {
		b.Run(fmt.Sprint("durables=", durables), func(b *testing.B) {
			h, scattered := inMemory(b, durable.Options{}), batchOf("", 10_000)
			for i := range scattered {
				scattered[i].Channel = fmt.Sprint("user.", i*7919%len(scattered), ".feed")
			}
			for i := range durables {
				name := fmt.Sprint("user.", i, ".mail")
				h.Put(durable.Settings{Name: name, Channels: []string{name}, Patterns: []string{name + ".*"}})
			}
			b.ReportAllocs()
			for b.Loop() {
				h.Store.Append(scattered, nil)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(scattered)), "ns/msg")
		})
	}
}
