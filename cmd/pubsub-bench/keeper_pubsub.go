package main

import (
	"context"
	"errors"

	"github.com/pubsub/pubsub/client"
)

// durableServer has room for whatever a run can publish.
func durableServer(more ...string) server {
	return pubsubServer(append([]string{"--max-queue", "1TiB"}, more...)...)
}

func (d pubsubDriver) create(t *trial, queue string) error {
	c, err := d.connect(t, t.subscribeAddress)
	if err == nil {
		_, err = c.PutDurable(t.ctx, client.Durable{Name: queue, Channels: []string{storedChannel}})
	}
	return err
}

type pubsubAppender struct{ publisher *client.Publisher }

func (a pubsubAppender) send(channel string, payload []byte) error {
	return a.publisher.Send(client.Message{Channel: channel, Payload: payload})
}

func (a pubsubAppender) flush() error { return a.publisher.Flush() }

func (d pubsubDriver) appender(t *trial) (appender, error) {
	c, err := d.connect(t, t.publishAddress)
	if err != nil {
		return nil, err
	}
	p := c.Publisher(t.ctx)
	t.closeAtEnd(p)
	return pubsubAppender{p}, nil
}

func (d pubsubDriver) consume(ctx context.Context, t *trial, queue string, count int64, receive func([]byte)) error {
	c, err := d.connect(t, t.subscribeAddress)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = c.Consume(ctx, client.Durable{Name: queue}, func(_ context.Context, m client.Message) error {
		receive(m.Payload)
		if count--; count == 0 {
			stop()
		}
		return nil
	})
	if count == 0 && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
