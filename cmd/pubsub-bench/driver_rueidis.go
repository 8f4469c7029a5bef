package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"unsafe"

	"github.com/redis/rueidis"
)

// redisBatchBytes is the payload in one pipeline. A long one makes the round
// trip between pipelines negligible.
const redisBatchBytes = 2 << 20

// rueidisDriver speaks the Redis protocol through rueidis. Its calls take no
// deadline, which would cost a select each; rueidis times a dead server out.
type rueidisDriver struct{ tls *tls.Config }

func (rueidisDriver) String() string { return "rueidis" }

func (d rueidisDriver) connect(t *trial, address string, dedicated int) (rueidis.Client, error) {
	c, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:         []string{address},
		TLSConfig:           d.tls,
		ForceSingleClient:   true,
		DisableCache:        true,
		DisableRetry:        true,
		PipelineMultiplex:   -1,      // one connection
		BlockingPipeline:    1 << 30, // keeps long pipelines on that connection
		BlockingPoolSize:    dedicated,
		ReadBufferEachConn:  128 << 10,
		WriteBufferEachConn: 64 << 10, // the server starts on a pipeline while the rest is written
		ConnWriteTimeout:    patience,
	})
	if c != nil {
		t.cleanup(c.Close)
	}
	return c, err
}

func rueidisPublish(c rueidis.Client, channel string, payload []byte) rueidis.Completed {
	return c.B().Publish().Channel(channel).Message(rueidis.BinaryString(payload)).Build()
}

func (d rueidisDriver) publisher(t *trial, headers map[string]string) (publisher, error) {
	c, err := d.connect(t, t.publishAddress, 0)
	if err != nil {
		return nil, err
	}
	var commands rueidis.Commands
	return newPipeline(t, redisBatchBytes, flatten(headers), func(batch []message) error {
		commands = commands[:0]
		for _, m := range batch {
			commands = append(commands, rueidisPublish(c, m.channel, m.payload))
		}
		for _, reply := range c.DoMulti(context.Background(), commands...) {
			if err := reply.Error(); err != nil {
				return err
			}
		}
		return nil
	}), nil
}

func (d rueidisDriver) caller(t *trial) (call, error) {
	c, err := d.connect(t, t.publishAddress, 0)
	return func(channel string, payload []byte) error {
		return c.Do(context.Background(), rueidisPublish(c, channel, payload)).Error()
	}, err
}

// subscribe uses hooks, which run on the connection's reader, where Receive
// would pass each message through a Go channel.
func (d rueidisDriver) subscribe(t *trial, subscribers []subscriber) error {
	pool, err := d.connect(t, t.subscribeAddress, len(subscribers))
	if err != nil {
		return err
	}
	for _, s := range subscribers {
		c, _ := pool.Dedicate()
		t.cleanup(c.Close)
		trailer := len(flatten(s.headers))
		ended := c.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) {
			s.receive(withoutTrailer(m.Message, trailer))
		}})
		t.spawn(func() error { return fmt.Errorf("a subscription ended: %w", <-ended) })
		for names := range slices.Chunk(s.names, 1000) {
			command := c.B().Subscribe().Channel(names...).Build()
			if s.patterns {
				command = c.B().Psubscribe().Pattern(names...).Build()
			}
			if err := c.Do(t.ctx, command).Error(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d rueidisDriver) lister(t *trial) (func() ([]string, error), error) {
	c, err := d.connect(t, t.subscribeAddress, 0)
	return func() ([]string, error) {
		return c.Do(context.Background(), c.B().PubsubChannels().Build()).AsStrSlice()
	}, err
}

// withoutTrailer views a Redis client's string as a payload, at no cost to that client.
func withoutTrailer(text string, trailer int) []byte {
	return unsafe.Slice(unsafe.StringData(text), max(0, len(text)-trailer))
}
