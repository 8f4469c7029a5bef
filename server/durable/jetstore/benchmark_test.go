package jetstore_test

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/internal/natstest"
	"github.com/pubsub/pubsub/server/durable"
)

// batchSize is how many messages of 128 bytes a publisher has in flight.
const batchSize = 1000

func randomBatch(size int) []hub.Message {
	batch := make([]hub.Message, size)
	for i := range batch {
		batch[i] = hub.Message{Channel: "c", Payload: make([]byte, 128)}
		_, _ = rand.Read(batch[i].Payload)
	}
	return batch
}

// BenchmarkRates runs on servers that sync every write.
func BenchmarkRates(b *testing.B) {
	for _, count := range []int{1, 3} {
		servers := natstest.Start(b, count, func(options *server.Options) { options.SyncAlways = true })
		run := func(name string, durables int, work func(b *testing.B, n *node)) {
			b.Run(fmt.Sprint("servers=", count, "/", name), func(b *testing.B) {
				n := join(b, servers, rand.Text())
				for _, name := range numbers(0, durables) {
					n.Put(durable.Settings{Name: name, Channels: []string{"c"}})
				}
				b.ResetTimer()
				work(b, n)
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
			})
		}
		run("JetStreamAtomicBatches", 0, func(b *testing.B, n *node) { rawBatches(b, n, count) })
		run("Batches", 1, func(b *testing.B, n *node) { publish(n, b.N, batchSize, 1) })
		run("PipelinedBatches", 1, func(b *testing.B, n *node) { publish(n, b.N, batchSize, 32) })
		run("BatchesToTenDurables", 10, func(b *testing.B, n *node) { publish(n, b.N, batchSize, 1) })
		run("OneAtATime", 1, func(b *testing.B, n *node) { publish(n, b.N, 1, 1) })
		run("ReadAndAck", 1, readAndAck)
	}
}

func publish(n *node, messages, size, inFlight int) {
	batch := randomBatch(size)
	var commits []durable.Commit
	for ; messages > 0; messages -= size {
		if commits = append(commits, n.Store.Append(batch[:min(messages, size)], nil)); len(commits) == inFlight {
			n.Must(commits[0].Wait(n.Ctx))
			commits = commits[1:]
		}
	}
	for _, commit := range commits {
		n.Must(commit.Wait(n.Ctx))
	}
}

// rawBatches is JetStream at its fastest without this package.
func rawBatches(b *testing.B, n *node, replicas int) {
	js, err := jetstream.New(n.conn)
	n.Must(err)
	name, batch := rand.Text(), randomBatch(batchSize)
	_, err = js.CreateStream(n.Ctx, jetstream.StreamConfig{Name: name, Replicas: replicas, AllowAtomicPublish: true})
	n.Must(err)
	b.ResetTimer()
	for left := b.N; left > 0; left -= batchSize {
		for i, m := range batch[:min(left, batchSize)] {
			msg := &nats.Msg{Subject: name, Data: m.Payload, Header: nats.Header{
				"Nats-Batch-Id": {strconv.Itoa(left)}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)},
			}}
			if i+1 < min(left, batchSize) {
				err = n.conn.PublishMsg(msg)
			} else {
				msg.Header.Set("Nats-Batch-Commit", "1")
				_, err = js.PublishMsg(n.Ctx, msg)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

func readAndAck(b *testing.B, n *node) {
	publish(n, b.N, batchSize, 32)
	r := n.Attach("0", "", 0)
	b.ResetTimer()
	for left := b.N; left > 0; {
		next, err := r.Next(n.Ctx)
		n.Must(err)
		sequences := make([]uint64, len(next.Items))
		for i := range next.Items {
			sequences[i] = next.Items[i].Sequence
		}
		r.Ack(sequences)
		left -= len(sequences)
	}
	n.Must(r.Detach(durable.Detached))
}

func BenchmarkUnmatchedAppend(b *testing.B) {
	n, one := join(b, natstest.Start(b, 1), "c"), randomBatch(1)
	n.Put(durable.Settings{Name: "d", Channels: []string{"other"}, Patterns: []string{"other.*"}})
	b.ReportAllocs()
	for b.Loop() {
		n.Store.Append(one, nil)
	}
}
