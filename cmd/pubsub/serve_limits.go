package main

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server"
)

type limitFlags struct {
	MaxPayload       byteSize      `default:"${max_payload}" help:"Largest payload."`
	MaxHeaders       int           `default:"${max_headers}" help:"Most headers on a message."`
	MaxHeaderSize    byteSize      `default:"${max_header_size}" help:"Largest total of a message's headers."`
	MaxRequest       byteSize      `default:"${max_request}" help:"Largest request."`
	MaxRequestItems  int           `default:"${max_request_items}" help:"Most messages, names or acks in a request."`
	MaxSubscriptions int           `default:"${max_subscriptions}" help:"Most channels plus patterns on a stream."`
	MaxAlikePatterns int           `default:"${max_alike_patterns}" help:"Most distinct patterns with the same literal prefix and suffix."`
	MaxStreams       int           `default:"${max_streams}" help:"Most streams on a connection."`
	Buffer           byteSize      `default:"${buffer}" help:"Most that may wait for one subscriber."`
	TotalBuffer      byteSize      `default:"${total_buffer}" help:"Most that may wait for all subscribers together."`
	MaxDurables      int           `default:"${max_durables}" help:"Most durables."`
	MaxQueue         byteSize      `default:"${max_queue}" help:"Most that one durable holds, whatever its settings ask."`
	SlowGrace        time.Duration `default:"${slow_grace}" help:"Most waiting that a subscriber may cause, or a publisher suffer, in a minute."`
	Heartbeat        time.Duration `default:"${heartbeat}" help:"How long a stream is quiet before it gets an empty response."`
}

// limitDefaults gives the flags the server's own defaults.
func limitDefaults() kong.Vars {
	c := server.DefaultConfig()
	return kong.Vars{
		"max_payload":        byteSize(c.MaxPayloadBytes).String(),
		"max_headers":        strconv.Itoa(c.MaxHeaders),
		"max_header_size":    byteSize(c.MaxHeaderBytes).String(),
		"max_request":        byteSize(c.MaxRequestBytes).String(),
		"max_request_items":  strconv.Itoa(c.MaxRequestItems),
		"max_subscriptions":  strconv.Itoa(c.MaxSubscriptions),
		"max_alike_patterns": strconv.Itoa(c.MaxAlikePatterns),
		"max_streams":        strconv.Itoa(c.MaxStreams),
		"buffer":             byteSize(c.BufferBytes).String(),
		"total_buffer":       byteSize(c.TotalBufferBytes).String(),
		"max_durables":       strconv.Itoa(c.MaxDurables),
		"max_queue":          byteSize(c.MaxQueueBytes).String(),
		"slow_grace":         c.SlowGrace.String(),
		"heartbeat":          c.Heartbeat.String(),
	}
}

// Validate is called by kong.
func (f *limitFlags) Validate() error {
	if f.MaxRequestItems < wire.MaxClientItems {
		return fmt.Errorf("--max-request-items is %d, but this command and the Go client send up to %d", f.MaxRequestItems, wire.MaxClientItems)
	}
	return nil
}

func (f *limitFlags) config() server.Config {
	c := server.DefaultConfig()
	c.MaxPayloadBytes = int(f.MaxPayload)
	c.MaxHeaders = f.MaxHeaders
	c.MaxHeaderBytes = int(f.MaxHeaderSize)
	c.MaxRequestBytes = int(f.MaxRequest)
	c.MaxRequestItems = f.MaxRequestItems
	c.MaxSubscriptions = f.MaxSubscriptions
	c.MaxAlikePatterns = f.MaxAlikePatterns
	c.MaxStreams = f.MaxStreams
	c.BufferBytes = int(f.Buffer)
	c.TotalBufferBytes = int64(f.TotalBuffer)
	c.MaxDurables = f.MaxDurables
	c.MaxQueueBytes = int64(f.MaxQueue)
	c.SlowGrace = f.SlowGrace
	c.Heartbeat = f.Heartbeat
	return c
}

// A byteSize is a flag's value such as 4096, 512kB or 32MiB.
type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 4096, 512kB or 32MiB", text)
	}
	*s = byteSize(size)
	return nil
}

func (s byteSize) String() string { return humanize.IBytes(uint64(s)) }
