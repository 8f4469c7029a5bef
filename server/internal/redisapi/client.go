package redisapi

import (
	"slices"

	"github.com/pubsub/pubsub/server/internal/broker"
)

func (c *connection) ok() error {
	c.replies.status("OK")
	return nil
}

func (c *connection) ping(args [][]byte) error {
	var token string
	if len(args) == 2 {
		token = string(args[1])
	}
	switch {
	case len(args) > 2:
		return errArity("ping")
	case c.listening():
		c.replies.array(2)
		c.replies.bulk("pong", token)
	case len(args) == 2:
		c.replies.bulk(token)
	default:
		c.replies.status("PONG")
	}
	return nil
}

func (c *connection) echo(args [][]byte) error {
	c.replies.bulk(string(args[1]))
	return nil
}

func (c *connection) clientID([][]byte) error {
	c.replies.integer(c.id)
	return nil
}

func (c *connection) getName([][]byte) error {
	if c.name == "" {
		c.replies.null()
	} else {
		c.replies.bulk(c.name)
	}
	return nil
}

func (c *connection) setName(args [][]byte) error {
	if err := checkLabel("Client names", args[2]); err != nil {
		return err
	}
	c.describe(string(args[2]), c.library)
	return c.ok()
}

func (c *connection) setInfo(args [][]byte) error {
	attribute, value := args[2], args[3]
	if !is(attribute, "lib-name") && !is(attribute, "lib-ver") {
		return errorf("Unrecognized option '%s'", clip(attribute, maxEchoBytes))
	}
	if err := checkLabel(string(attribute), value); err != nil {
		return err
	}
	if is(attribute, "lib-name") {
		c.describe(c.name, string(value))
	}
	return c.ok()
}

// checkLabel validates what a client calls itself; what says which label it is.
func checkLabel(what string, label []byte) error {
	if slices.ContainsFunc(label, func(b byte) bool { return b < '!' || b > '~' }) {
		return errorf("%s cannot contain spaces, newlines or special characters.", what)
	}
	if refusal := broker.CheckLabel("name", string(label)); refusal != nil {
		return refusal
	}
	return nil
}

// describe changes how operators see the client.
func (c *connection) describe(name, library string) {
	if c.name, c.library = name, library; c.sender != nil {
		c.sender.subscriber.SetPeer(c.peer())
	}
}

func (c *connection) setReply(args [][]byte) error {
	switch mode := args[2]; {
	case is(mode, "on"):
		c.repliesOff, c.replies.muted = false, false
		return c.ok()
	case is(mode, "off"):
		c.repliesOff = true
	case is(mode, "skip"):
		c.skipNextReply = !c.repliesOff
	default:
		return errSyntax
	}
	return nil
}

// tracking promises to report changes to keys, of which there are none. By default
// rueidis does not connect without it.
func (c *connection) tracking(args [][]byte) error {
	if !is(args[2], "on") && !is(args[2], "off") {
		return errSyntax
	}
	return c.ok()
}
