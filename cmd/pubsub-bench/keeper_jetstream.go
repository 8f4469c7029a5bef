package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// jetStreamConfig syncs before it answers, and allows batches as long as Redis's.
const jetStreamConfig = `jetstream { store_dir: ".", sync_interval: always, limits { batch { max_msgs: 65536 } } }`

func jetStreamServer() server {
	configured := natsServer("--config", "nats.conf")
	return server{configured.name, func(t *trial) (endpoints, error) {
		if err := os.WriteFile(filepath.Join(t.directory, "nats.conf"), []byte(jetStreamConfig), 0o600); err != nil {
			return endpoints{}, err
		}
		return configured.start(t)
	}}
}

// jetStreamDriver uses a stream that is named for the channel. A queue is a pull consumer.
type jetStreamDriver struct{ natsDriver }

func (jetStreamDriver) String() string { return "JetStream, nats.go" }

func (d jetStreamDriver) open(t *trial, address string) (jetstream.JetStream, error) {
	connection, err := d.connect(t, address)
	if err != nil {
		return nil, err
	}
	return jetstream.New(connection, jetstream.WithDefaultTimeout(patience))
}

func (d jetStreamDriver) create(t *trial, queue string) error {
	js, err := d.open(t, t.subscribeAddress)
	if err != nil {
		return err
	}
	stream, err := js.CreateStream(t.ctx, jetstream.StreamConfig{Name: storedChannel, AllowAtomicPublish: true})
	if err == nil {
		_, err = stream.CreateConsumer(t.ctx, jetstream.ConsumerConfig{Durable: queue, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1})
	}
	return err
}

func (d jetStreamDriver) caller(t *trial) (call, error) {
	js, err := d.open(t, t.publishAddress)
	return func(channel string, payload []byte) error {
		_, err := js.Publish(t.ctx, channel, payload)
		return err
	}, err
}

// appender sends atomic batches, each synced as a whole. Other publishes are synced one by one.
func (d jetStreamDriver) appender(t *trial) (appender, error) {
	connection, err := d.connect(t, t.publishAddress)
	batches := 0
	return newPipeline(t, redisBatchBytes, nil, func(batch []message) error {
		batches++
		m := &nats.Msg{Header: nats.Header{"Nats-Batch-Id": {strconv.Itoa(batches)}}}
		for i := range batch {
			m.Subject, m.Data = batch[i].channel, batch[i].payload
			m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
			if i == len(batch)-1 {
				break
			}
			if err := connection.PublishMsg(m); err != nil {
				return err
			}
		}
		m.Header.Set("Nats-Batch-Commit", "1")
		reply, err := connection.RequestMsg(m, patience)
		if err != nil {
			return err
		}
		var answer struct {
			Count int `json:"count"`
		}
		if json.Unmarshal(reply.Data, &answer) != nil || answer.Count != len(batch) {
			return fmt.Errorf("a batch of %d was answered with %s", len(batch), reply.Data)
		}
		return nil
	}), err
}

// consume acknowledges cumulatively, once in a quarter of what it reads ahead.
func (d jetStreamDriver) consume(ctx context.Context, t *trial, queue string, count int64, receive func([]byte)) error {
	js, err := d.open(t, t.subscribeAddress)
	if err != nil {
		return err
	}
	consumer, err := js.Consumer(ctx, storedChannel, queue)
	if err != nil {
		return err
	}
	finished := make(chan error, 1)
	reading, err := consumer.Consume(func(m jetstream.Msg) {
		receive(m.Data())
		if count--; count == 0 {
			finished <- m.DoubleAck(ctx)
		} else if count%(readAhead/4) == 0 {
			_ = m.Ack() // the last acknowledgement covers this one
		}
	}, jetstream.PullMaxMessages(readAhead))
	if err != nil {
		return err
	}
	defer reading.Stop()
	select {
	case err := <-finished:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
