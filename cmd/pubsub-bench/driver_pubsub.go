package main

import (
	"errors"

	"github.com/pubsub/pubsub/client"
)

// pubsubDriver uses this project's Go client.
type pubsubDriver struct{ options []client.Option }

func (pubsubDriver) String() string { return "Go client" }

func (d pubsubDriver) connect(t *trial, address string) (*client.Client, error) {
	c, err := client.New(address, d.options...)
	if err == nil {
		t.closeAtEnd(c)
	}
	return c, err
}

// publisher needs no push: a Publisher sends whatever is waiting.
func (d pubsubDriver) publisher(t *trial, headers map[string]string) (publisher, error) {
	c, err := d.connect(t, t.publishAddress)
	if err != nil {
		return nil, err
	}
	p := c.Publisher(t.ctx)
	t.closeAtEnd(p)
	return call(func(channel string, payload []byte) error {
		return p.Send(client.Message{Channel: channel, Payload: payload, Headers: headers})
	}), nil
}

func (d pubsubDriver) caller(t *trial) (call, error) {
	c, err := d.connect(t, t.publishAddress)
	return func(channel string, payload []byte) error {
		_, err := c.Publish(t.ctx, channel, payload)
		return err
	}, err
}

func (d pubsubDriver) subscribe(t *trial, subscribers []subscriber) error {
	for _, s := range subscribers {
		c, err := d.connect(t, t.subscribeAddress)
		if err != nil {
			return err
		}
		topics := make([]client.Topic, len(s.names))
		for i, name := range s.names {
			topics[i] = client.Channel(name)
			if s.patterns {
				topics[i] = client.Pattern(name)
			}
			topics[i] = topics[i].InGroup(s.group)
		}
		subscription, err := c.Subscribe(t.ctx, topics...)
		if err != nil {
			return err
		}
		t.spawn(func() error {
			for m, err := range subscription.Messages(t.ctx) {
				if err != nil {
					return err
				}
				s.receive(m.Payload)
			}
			return errors.New("a subscription ended")
		})
	}
	return nil
}

func (d pubsubDriver) lister(t *trial) (func() ([]string, error), error) {
	c, err := d.connect(t, t.subscribeAddress)
	return func() ([]string, error) { return c.Channels(t.ctx, "") }, err
}
