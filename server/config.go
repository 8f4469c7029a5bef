package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/server/auth"
	"github.com/pubsub/pubsub/server/cluster"
	"github.com/pubsub/pubsub/server/durable"
)

// Config is a server's settings. Start from [DefaultConfig].
type Config struct {
	// Logger receives the server's log.
	Logger *slog.Logger
	// OpenStore opens the store of durables, which the server closes at shutdown.
	// If it is nil, durables are refused.
	OpenStore func(durable.Options) (durable.Store, error)
	// Cluster, if set, makes the server one node among those on the same network. They
	// must share a store too. See [Server.Ready].
	Cluster cluster.Network
	// TLS, if set, secures every listener. See [auth.ServerTLS].
	TLS *tls.Config
	// Users says who may do what. If it is nil, anyone may do anything.
	Users *auth.Users
	// Insecure allows listeners beyond loopback without both TLS and Users.
	Insecure bool
	// Metrics counts and times every gRPC call, for the console.
	Metrics bool

	// MaxPayloadBytes limits one message's payload.
	MaxPayloadBytes int
	// MaxHeaders limits the number of one message's headers.
	MaxHeaders int
	// MaxHeaderBytes limits the keys and values of one message's headers together.
	MaxHeaderBytes int
	// MaxRequestBytes limits one request.
	MaxRequestBytes int
	// MaxRequestItems limits the messages, names or acks in one request.
	MaxRequestItems int
	// MaxSubscriptions limits the channels plus patterns of one stream.
	MaxSubscriptions int
	// MaxAlikePatterns limits the distinct patterns, on the whole server, that
	// have the same literal prefix and suffix. The last tenth is kept for streams
	// that hold few patterns. Where prefixes and suffixes lie within each other's,
	// twice as many are allowed in all.
	MaxAlikePatterns int
	// MaxStreams limits the calls under way on one connection.
	MaxStreams int
	// BufferBytes limits what may wait for one subscriber.
	BufferBytes int
	// TotalBufferBytes limits the memory of all subscribers' buffers together.
	TotalBufferBytes int64
	// MaxDurables limits the number of durables.
	MaxDurables int
	// MaxQueueBytes limits a durable's queue, whatever its own settings ask.
	MaxQueueBytes int64

	// SlowGrace limits the waiting that one subscriber may cause, and one publisher
	// may suffer, in a minute. If it is zero, publishers never wait.
	SlowGrace time.Duration
	// Heartbeat is how long a stream may be quiet before it gets an empty response.
	Heartbeat time.Duration
}

// DefaultConfig returns the settings that `pubsub serve` starts from.
func DefaultConfig() Config {
	return Config{
		Logger:           slog.Default(),
		MaxPayloadBytes:  1 << 20,
		MaxHeaders:       64,
		MaxHeaderBytes:   16 << 10,
		MaxRequestBytes:  clientLimitBytes,
		MaxRequestItems:  1 << 16,
		MaxSubscriptions: hub.DefaultMaxSubscriptions,
		MaxAlikePatterns: hub.DefaultMaxAlikePatterns,
		MaxStreams:       10_000,
		BufferBytes:      hub.DefaultBufferBytes,
		TotalBufferBytes: hub.DefaultTotalBufferBytes,
		MaxDurables:      durable.DefaultMaxDurables,
		MaxQueueBytes:    durable.DefaultMaxQueueBytes,
		SlowGrace:        hub.DefaultSlowGrace,
		Heartbeat:        30 * time.Second,
	}
}

const (
	// clientLimitBytes is the most that a gRPC client receives by default.
	clientLimitBytes = 4 << 20
	// envelopeBytes covers an event's names and framing, and a dead letter's headers.
	envelopeBytes = 8 << 10
	// maxAnsweredItems is the most messages whose outcomes fit in clientLimitBytes.
	maxAnsweredItems = 1 << 17
	// intakePatience is how long requests may stay past their limit, beyond the time
	// for which their publishers may be paced.
	intakePatience = 5 * time.Second
)

// intakeBytes limits the requests that have yet to be handled. It has room for the
// largest request, and the largest Redis transaction.
func (c *Config) intakeBytes() int64 {
	return max(c.TotalBufferBytes/4, 64<<20, int64(c.MaxRequestBytes), int64(c.BufferBytes))
}

// validate refuses settings under which a legal message could not be delivered.
func (c *Config) validate() error {
	for _, limit := range []struct {
		name  string
		value int64
	}{
		{"payload size", int64(c.MaxPayloadBytes)},
		{"number of headers", int64(c.MaxHeaders)},
		{"size of headers", int64(c.MaxHeaderBytes)},
		{"items in a request", int64(c.MaxRequestItems)},
		{"subscriptions of a stream", int64(c.MaxSubscriptions)},
		{"alike patterns", int64(c.MaxAlikePatterns)},
		{"streams of a connection", int64(c.MaxStreams)},
		{"durables", int64(c.MaxDurables)},
	} {
		if limit.value < 1 || limit.value > 1<<30 {
			return fmt.Errorf("the limit on %s is %d; it must be from 1 to %d", limit.name, limit.value, 1<<30)
		}
	}
	largest := c.MaxPayloadBytes + c.MaxHeaderBytes + 12*c.MaxHeaders + envelopeBytes
	switch {
	case c.Logger == nil:
		return errors.New("the logger is nil")
	case c.MaxRequestItems > maxAnsweredItems:
		return fmt.Errorf("the limit on items in a request is %d, but a response has room to answer %d", c.MaxRequestItems, maxAnsweredItems)
	case c.MaxQueueBytes < 1:
		return fmt.Errorf("the limit on a durable's queue, %d bytes, is not positive", c.MaxQueueBytes)
	case c.SlowGrace < 0:
		return fmt.Errorf("the slow grace, %s, is negative", c.SlowGrace)
	case c.Heartbeat <= 0:
		return fmt.Errorf("the heartbeat, %s, is not positive", c.Heartbeat)
	case largest > clientLimitBytes:
		return fmt.Errorf("the payload and header limits allow a message of %d bytes, but gRPC clients read at most %d", largest, clientLimitBytes)
	case largest > c.MaxRequestBytes:
		return fmt.Errorf("a request, limited to %d bytes, must hold the largest message, of %d", c.MaxRequestBytes, largest)
	case largest > c.BufferBytes/2:
		return fmt.Errorf("a subscriber's buffer, of %d bytes, must hold two of the largest message, of %d each", c.BufferBytes, largest)
	case int64(c.BufferBytes) > c.TotalBufferBytes:
		return fmt.Errorf("all buffers together, %d bytes, must hold one subscriber's, of %d", c.TotalBufferBytes, c.BufferBytes)
	}
	return nil
}
