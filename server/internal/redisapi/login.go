package redisapi

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// logInAsConnected makes the client whoever it is without a password: anyone, the
// owner of its certificate, or else a stranger.
func (c *connection) logInAsConnected() {
	var state *tls.ConnectionState
	if secure, ok := c.conn.(*tls.Conn); ok {
		state = new(secure.ConnectionState())
	}
	caller, _ := c.server.broker.Authenticate("", state)
	c.become(caller)
}

// become replaces the caller, which is nil for a stranger, and ends the sessions of
// the last one. Every caller has a pipeline, through which the broker can end it.
func (c *connection) become(caller *broker.Caller) {
	_ = c.closePipeline() // it has been drained, and a failure has ended the connection
	if c.sender != nil {
		c.flush()
		_ = c.conn.SetWriteDeadline(time.Now().Add(farewellTimeout))
		if err := c.dismissSender(nil); err != nil {
			c.end(err)
		}
		_ = c.conn.SetWriteDeadline(time.Time{})
	}
	c.caller, c.parser.stranger = nil, true
	if caller == nil {
		if c.authDeadline.IsZero() {
			c.authDeadline = time.Now().Add(authTimeout)
		}
		return
	}
	pipeline, err := caller.NewPipeline(c.server.open, c.answer)
	if err != nil {
		c.end(err)
		return
	}
	c.caller, c.parser.stranger, c.authDeadline = caller, false, time.Time{}
	c.pipeline = pipeline
	c.unwatch = context.AfterFunc(pipeline.Context(), func() { c.end(context.Cause(pipeline.Context())) })
}

// closePipeline returns an error only if the outcome of a publish is unknown.
func (c *connection) closePipeline() (unknown error) {
	if c.pipeline != nil {
		c.unwatch()
		if err := broker.AsError(c.pipeline.Close()); err != nil && err.Reason == broker.Unavailable {
			unknown = err
		}
		c.pipeline = nil
	}
	return unknown
}

// logIn takes a token for the password. The user is its owner, or "default".
func (c *connection) logIn(user, password []byte) error {
	b := c.server.broker
	caller, err := b.Authenticate(string(password), nil)
	switch {
	case err != nil || string(user) != "default" && (b.Open() || string(user) != caller.Name()):
		c.server.config.Logger.Info("refused a Redis client's password", "address", c.address())
		return errWrongPassword
	case b.Open():
	case c.subscriptions == 0:
		if c.become(caller); c.caller == nil {
			return errHungUp // the farewell says why
		}
	case !c.caller.Renew(caller):
		return errorf("a connection that has subscriptions cannot change its user; unsubscribe or RESET first")
	}
	return nil
}

func (c *connection) auth(args [][]byte) error {
	user, password := []byte("default"), args[len(args)-1]
	switch {
	case len(args) > 3:
		return errSyntax
	case len(args) == 3:
		user = args[1]
	case c.server.broker.Open():
		return errNoPassword
	}
	if err := c.logIn(user, password); err != nil {
		return err
	}
	return c.ok()
}

func (c *connection) hello(args [][]byte) error {
	version, name := c.replies.protocol, c.name
	if len(args) > 1 {
		switch n, ok := parseInteger(args[1]); {
		case !ok:
			return errorf("Protocol version is not an integer or out of range")
		case n != int64(resp2) && n != int64(resp3):
			return replyError("NOPROTO unsupported protocol version")
		default:
			version = protocol(n)
		}
	}
	var credentials [][]byte
	for options := args[min(2, len(args)):]; len(options) > 0; {
		switch {
		case is(options[0], "auth") && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case is(options[0], "setname") && len(options) >= 2:
			if err := checkLabel("Client names", options[1]); err != nil {
				return err
			}
			name, options = string(options[1]), options[2:]
		default:
			return errorf("Syntax error in HELLO option '%s'", clip(options[0], maxEchoBytes))
		}
	}
	if credentials != nil {
		if err := c.logIn(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if c.caller == nil {
		return errHelloNoAuth
	}
	c.withoutMessages(func() {
		c.describe(name, c.library)
		c.speak(version)
		r := &c.replies
		r.pairs(7)
		r.bulk("server", "redis", "version", redisVersion, "proto")
		r.integer(int(version))
		r.bulk("id")
		r.integer(c.id)
		r.bulk("mode", "standalone", "role", "master", "modules")
		r.array(0)
	})
	return nil
}

func (c *connection) speak(version protocol) {
	if c.replies.protocol = version; c.sender != nil {
		c.sender.subscriber.SetEncoder(version)
	}
}

// reset returns the connection to how it started.
func (c *connection) reset([][]byte) error {
	if c.sender != nil {
		c.sender.subscriber.Reset()
	}
	if c.repliesOff {
		c.repliesOff, c.replies.muted = false, false
	}
	c.subscriptions, c.transaction = 0, nil
	c.describe("", c.library)
	c.speak(resp2)
	if !c.server.broker.Open() {
		c.logInAsConnected()
	}
	c.replies.status("RESET")
	return nil
}

func (c *connection) quit([][]byte) error {
	if c.sender != nil {
		c.sender.subscriber.Reset()
	}
	c.end(errHungUp)
	return c.ok()
}
