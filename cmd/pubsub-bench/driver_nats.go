package main

import (
	"fmt"

	"github.com/nats-io/nats.go"
)

// natsDriver uses nats.go.
type natsDriver struct{ options []nats.Option }

func (natsDriver) String() string { return "nats.go" }

func (d natsDriver) connect(t *trial, address string) (*nats.Conn, error) {
	connection, err := nats.Connect(address, append([]nats.Option{
		nats.NoReconnect(),
		nats.SkipSubjectValidation(),
		nats.WriteBufferSize(256 << 10),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { t.fail(err) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { t.fail(fmt.Errorf("disconnected: %w", err)) }),
	}, d.options...)...)
	if err == nil {
		t.cleanup(connection.Close)
	}
	return connection, err
}

// publisher needs no push: nats.go wakes its own flusher.
func (d natsDriver) publisher(t *trial, headers map[string]string) (publisher, error) {
	connection, err := d.connect(t, t.publishAddress)
	if len(headers) == 0 {
		return call(connection.Publish), err
	}
	m := nats.NewMsg("")
	for name, value := range headers {
		m.Header.Set(name, value)
	}
	return call(func(channel string, payload []byte) error {
		m.Subject, m.Data = channel, payload
		return connection.PublishMsg(m)
	}), err
}

// caller waits with Flush, since NATS does not answer a publish.
func (d natsDriver) caller(t *trial) (call, error) {
	connection, err := d.connect(t, t.publishAddress)
	return func(channel string, payload []byte) error {
		if err := connection.Publish(channel, payload); err != nil {
			return err
		}
		return connection.Flush()
	}, err
}

// subscribe gives a connection's subscriptions one Go channel. Callbacks would
// take a goroutine for each name, and lose the order between names.
func (d natsDriver) subscribe(t *trial, subscribers []subscriber) error {
	for _, s := range subscribers {
		messages := make(chan *nats.Msg, s.backlog)
		t.cleanup(func() { close(messages) }) // after the connection has closed
		t.spawn(func() error {
			for m := range messages {
				s.receive(m.Data)
			}
			return nil
		})
		connection, err := d.connect(t, t.subscribeAddress)
		if err != nil {
			return err
		}
		for _, name := range s.names {
			if _, err := connection.ChanQueueSubscribe(name, s.group, messages); err != nil {
				return err
			}
		}
		if err := connection.Flush(); err != nil {
			return err
		}
	}
	return nil
}
