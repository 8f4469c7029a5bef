package main

import (
	"context"
	"crypto/tls"

	"github.com/redis/go-redis/v9"
)

// goRedisDriver speaks the Redis protocol through go-redis, the most used client.
type goRedisDriver struct{ tls *tls.Config }

func (goRedisDriver) String() string { return "go-redis" }

func (d goRedisDriver) connect(t *trial, address string) *redis.Client {
	c := redis.NewClient(&redis.Options{
		Addr:        address,
		TLSConfig:   d.tls,
		PoolSize:    callers, // none waits for a connection
		MaxRetries:  -1,
		ReadTimeout: patience,
	})
	t.closeAtEnd(c)
	return c
}

func (d goRedisDriver) publisher(t *trial, headers map[string]string) (publisher, error) {
	commands := d.connect(t, t.publishAddress).Pipeline()
	return newPipeline(t, redisBatchBytes, flatten(headers), func(batch []message) error {
		for _, m := range batch {
			commands.Publish(context.Background(), m.channel, m.payload)
		}
		_, err := commands.Exec(context.Background())
		return err
	}), nil
}

func (d goRedisDriver) caller(t *trial) (call, error) {
	c := d.connect(t, t.publishAddress)
	return func(channel string, payload []byte) error {
		return c.Publish(context.Background(), channel, payload).Err()
	}, nil
}

func (d goRedisDriver) subscribe(t *trial, subscribers []subscriber) error {
	c := d.connect(t, t.subscribeAddress)
	for _, s := range subscribers {
		open := c.Subscribe
		if s.patterns {
			open = c.PSubscribe
		}
		subscription := open(t.ctx, s.names...)
		t.closeAtEnd(subscription)
		for range s.names {
			if _, err := subscription.ReceiveTimeout(t.ctx, patience); err != nil {
				return err
			}
		}
		trailer := len(flatten(s.headers))
		t.spawn(func() error {
			for {
				m, err := subscription.ReceiveMessage(context.Background())
				if err != nil {
					return err
				}
				s.receive(withoutTrailer(m.Payload, trailer))
			}
		})
	}
	return nil
}
