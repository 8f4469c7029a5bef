package redisapi

import (
	"bytes"
	"strings"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// A transaction is the commands between MULTI and EXEC.
type transaction struct {
	queue  []queued
	bytes  int
	failed bool // a command was refused, so none will run
}

type queued struct {
	command *command
	args    [][]byte
}

func (c *connection) multi([][]byte) error {
	if c.transaction != nil {
		return errorf("MULTI calls can not be nested")
	}
	c.transaction = new(transaction)
	return c.ok()
}

func (c *connection) discard([][]byte) error {
	if c.transaction == nil {
		return errorf("DISCARD without MULTI")
	}
	c.transaction = nil
	return c.ok()
}

// enqueue keeps a command for EXEC. A transaction may hold as much as a
// subscriber's buffer.
func (c *connection) enqueue(command *command, args [][]byte) {
	const perCommand, perArg = 32, 32
	t := c.transaction
	if !t.failed {
		t.bytes += perCommand
		kept := make([][]byte, len(args))
		for i, arg := range args {
			kept[i] = bytes.Clone(arg)
			t.bytes += perArg + len(arg)
		}
		t.queue = append(t.queue, queued{command, kept})
		if limit := c.server.broker.Config().Hub.BufferBytes; t.bytes > limit {
			c.refuse(command, broker.Errorf(broker.TooLarge, "the transaction is larger than the limit of %d bytes", limit))
			return
		}
	}
	c.replies.status("QUEUED")
}

// refuse answers a command, which may be nil, that will not run. That spoils the
// transaction around it.
func (c *connection) refuse(command *command, err error) {
	switch {
	case command != nil && command.name == "exec":
		c.transaction = nil
		err = replyError("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(err.Error(), "ERR "))
	case c.transaction != nil:
		c.transaction = &transaction{failed: true}
	}
	c.replies.fail(err)
}

func (c *connection) exec([][]byte) error {
	t := c.transaction
	switch c.transaction = nil; {
	case t == nil:
		return errorf("EXEC without MULTI")
	case t.failed:
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	c.withoutMessages(func() {
		c.replies.array(len(t.queue))
		for _, q := range t.queue {
			if isPublish(q.args) {
				c.gather(q.args)
			} else if c.publishNow(); c.ended.Err() == nil {
				c.run(q.command, q.args)
			} else {
				return
			}
		}
		c.publishNow()
	})
	return nil
}
