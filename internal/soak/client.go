package soak

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/pubsub/pubsub/internal/soak/history"
)

// A client opens one session after another, each to a node chosen at random.
type client struct {
	round *round
	dice  dice
	name  string
	work  func(*session) error

	protocol protocol
	guest    bool
	group    string
	durable  string
	// steady clients keep a session for as long as it lasts, and no fault is aimed at
	// them. They are the healthy readers, beside which others stall.
	steady bool

	stalled, frozen gate
	proxy           atomic.Pointer[proxy] // of its latest session
}

type protocol string

const (
	unary  protocol = "unary"
	stream protocol = "stream"
	resp2  protocol = "resp2"
	resp3  protocol = "resp3"
)

func (p protocol) listener() string {
	if p == resp2 || p == resp3 {
		return "redis"
	}
	return "grpc"
}

func (r *round) newClients() (clients []*client) {
	add := func(role string, work func(*session) error, each ...*client) {
		for i, c := range each {
			c.name = fmt.Sprintf("%s-%d-%s", role, i, c.protocol)
			c.round, c.work, c.dice = r, work, r.newDice(c.name)
			clients = append(clients, c)
		}
	}
	add("publisher", publish,
		&client{protocol: unary}, &client{protocol: unary, guest: true},
		&client{protocol: stream, steady: true}, &client{protocol: stream, guest: true},
		&client{protocol: resp2}, &client{protocol: resp3, guest: true})
	add("subscriber", subscribe,
		&client{protocol: stream, steady: true}, &client{protocol: resp2, steady: true},
		&client{protocol: stream}, &client{protocol: stream}, &client{protocol: stream, guest: true},
		&client{protocol: resp2, guest: true}, &client{protocol: resp3})
	add("member", subscribe,
		&client{protocol: stream, group: "workers", steady: true}, &client{protocol: stream, group: "workers"},
		&client{protocol: stream, group: "workers"}, &client{protocol: stream, group: "auditors"})
	add("consumer", consume,
		&client{protocol: stream, durable: durables[0].Name},
		&client{protocol: stream, durable: durables[1].Name}, &client{protocol: stream, durable: durables[1].Name})
	return clients
}

// A session is one connection of a client.
type session struct {
	*client
	record *history.Session
	conn   net.Conn
	// ctx ends with the connection. working ends sooner, when it is time to leave.
	ctx, working context.Context
	hangUp       context.CancelCauseFunc
}

// An ending is why a session ended, as an error.
type ending struct {
	reason history.Reason
	detail string
}

func (e ending) Error() string { return string(e.reason) + ": " + e.detail }

// refusalIn returns the reason of an error that fails one request and not its session, or "".
func refusalIn(err error) history.Reason {
	switch e, _ := errors.AsType[ending](err); e.reason {
	case history.Invalid, history.TooLarge, history.Denied:
		return e.reason
	default:
		return ""
	}
}

func garbled(format string, args ...any) error {
	return ending{history.Garbled, fmt.Sprintf(format, args...)}
}

func (c *client) run(ctx, working context.Context) {
	for sleep(working, c.dice.between(10*time.Millisecond, 150*time.Millisecond)) {
		node := c.dice.IntN(c.round.Nodes)
		if address := c.round.servers.address(node, c.protocol.listener()); address != "" {
			c.runSession(ctx, working, node, address)
		}
	}
}

func (c *client) runSession(ctx, working context.Context, node int, address string) {
	r := c.round
	s := &session{client: c, record: &history.Session{Client: c.name, Node: node, Guest: c.guest, Group: c.group, Durable: c.durable}}
	r.mu.Lock()
	s.record.ID, s.record.Start = len(r.history.Sessions), r.now()
	r.history.Sessions = append(r.history.Sessions, s.record)
	r.mu.Unlock()

	lifetime := c.dice.between(200*time.Millisecond, 5*time.Second)
	if c.steady {
		lifetime = r.Duration
	}
	var stop context.CancelFunc
	s.working, stop = context.WithTimeout(working, lifetime)
	defer stop()
	s.ctx, s.hangUp = context.WithCancelCause(ctx)
	hung := time.AfterFunc(lifetime+patience, func() { s.end(ending{reason: history.Hung}) })
	defer hung.Stop()

	p, err := dialProxy(ctx, address, &c.stalled)
	if err == nil {
		c.proxy.Store(p)
		s.conn = p.client
		context.AfterFunc(s.ctx, func() {
			stop()
			_ = s.conn.Close()
		})
		r.proxies.Go(p.relays.Wait)
		err = c.work(s)
	}
	s.end(err)
	s.record.End = r.now()
	cause := context.Cause(s.ctx)
	end, ok := errors.AsType[ending](cause)
	if !ok {
		end = ending{history.Broken, cause.Error()}
	}
	s.record.Ending, s.record.Detail = end.reason, end.detail
}

// end closes the connection. The first cause stands, and nil is the client's own choice.
func (s *session) end(cause error) {
	if cause == nil {
		cause = ending{reason: history.Closed}
	}
	s.hangUp(cause)
}

// pause waits before the next request, and reports whether there is to be one. Some
// requests follow at once, so that they overlap in the server.
func (s *session) pause(longest time.Duration) bool {
	if s.dice.oneIn(3) {
		return s.working.Err() == nil
	}
	return sleep(s.working, s.dice.between(0, longest))
}

func (s *session) token() string {
	if s.guest {
		return s.round.servers.guestToken
	}
	return s.round.servers.memberToken
}
