package main

import (
	"fmt"
	"slices"
)

// A system is a server and the client that talks to it.
type system struct {
	server server
	driver driver
	role   role
}

func (s system) String() string { return fmt.Sprintf("%s (%s)", s.server.name, s.driver) }

// A role says which side of a ratio a system is on.
type role int

const (
	peer      role = iota // the best of these is the yardstick
	subject               // gets a ratio
	bystander             // shown, but in no ratio
)

// A server is a way to start one process, or several that work as one.
type server struct {
	name  string // as --systems spells it
	start func(t *trial) (endpoints, error)
}

// variant names a server that is measured beside itself. --systems takes both.
func (s server) variant(suffix string) server { return server{s.name + "+" + suffix, s.start} }

// endpoints say where clients connect. They differ only in a cluster.
type endpoints struct{ publishAddress, subscribeAddress string }

// A driver uses one client library in its fastest way. What it opens lasts
// until the trial ends, and a fault in the background fails the trial.
type driver interface {
	fmt.Stringer
	// publisher opens a connection for pipelined messages with these headers.
	publisher(t *trial, headers map[string]string) (publisher, error)
	// caller returns a publish that waits for the server and that many goroutines share.
	caller(t *trial) (call, error)
	// subscribe opens a connection for each subscriber, and returns once the
	// server has confirmed them all.
	subscribe(t *trial, subscribers []subscriber) error
}

// A publisher sends messages in order, without waiting for answers.
type publisher interface {
	// send queues a message. The caller may then change the payload.
	send(channel string, payload []byte) error
	// push has whatever is queued go out with no further call.
	push() error
}

// A call publishes one message and waits for the answer.
type call func(channel string, payload []byte) error

func (c call) send(channel string, payload []byte) error { return c(channel, payload) }
func (call) push() error                                 { return nil }

// A subscriber is what one connection listens to.
type subscriber struct {
	names    []string
	patterns bool              // whether the names are patterns
	group    string            // a queue group; only pubsubDriver and natsDriver join one
	headers  map[string]string // those of every message
	backlog  int               // the most messages that can be on their way to it
	// receive is called for one message at a time. It neither keeps nor changes the payload.
	receive func(payload []byte)
}

// standardSystems pairs each server, as shipped, with its fastest Go client.
func standardSystems() []system {
	return []system{
		{pubsubServer(), pubsubDriver{}, subject},
		{redisServer(redisProgram), rueidisDriver{}, peer},
		{redisServer(valkeyProgram), rueidisDriver{}, peer},
		{natsServer(), natsDriver{}, peer},
	}
}

func pubsubServer(more ...string) server {
	return singleServer(pubsubProgram, more, func(address, _ string) []string {
		return []string{"serve", "--listen", address}
	})
}

// redisServer starts Redis or Valkey.
func redisServer(p *program, more ...string) server {
	return singleServer(p, more, func(_, port string) []string {
		return []string{"--bind", loopback, "--port", port, "--save", ""}
	})
}

func natsServer(more ...string) server {
	return singleServer(natsProgram, more, func(_, port string) []string {
		return []string{"--addr", loopback, "--port", port}
	})
}

// singleServer is one process on one free port.
func singleServer(p *program, more []string, arguments func(address, port string) []string) server {
	return server{p.name, func(t *trial) (endpoints, error) {
		address, port, err := freeAddress()
		if err != nil {
			return endpoints{}, err
		}
		return endpoints{address, address}, t.serve(p, address, slices.Concat(arguments(address, port), more)...)
	}}
}
