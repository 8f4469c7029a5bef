package redisapi

import (
	"slices"
	"strings"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// A command is an entry of the table. It either runs or has subcommands.
type command struct {
	name string // a subcommand's is "parent|child"
	// arity counts the name too. If negative, it is a minimum.
	arity int
	flags flags
	// run adds the reply, or returns the error that is the reply.
	run         func(c *connection, args [][]byte) error
	subcommands []command
}

type flags uint8

const (
	beforeAuth     flags = 1 << iota // a stranger may send it
	whileListening                   // RESP2 allows it beside subscriptions
	neverQueued                      // it runs at once after MULTI
	notInMulti                       // it is refused after MULTI
)

// commands is set by init, since COMMAND refers back to it.
var commands []command

func init() {
	type c = connection
	commands = []command{
		{name: "publish", arity: 3, run: (*c).publish},
		{name: "subscribe", arity: -2, flags: whileListening, run: (*c).subscribe},
		{name: "psubscribe", arity: -2, flags: whileListening, run: (*c).subscribe},
		{name: "unsubscribe", arity: -1, flags: whileListening, run: (*c).unsubscribe},
		{name: "punsubscribe", arity: -1, flags: whileListening, run: (*c).unsubscribe},
		family("pubsub", -2,
			command{name: "channels", arity: -2, run: (*c).listChannels},
			command{name: "numsub", arity: -2, run: (*c).countSubscribers},
			command{name: "numpat", arity: 2, run: (*c).countPatterns}),

		{name: "ping", arity: -1, flags: whileListening, run: (*c).ping},
		{name: "quit", arity: -1, flags: beforeAuth | whileListening | neverQueued, run: (*c).quit},
		{name: "reset", arity: 1, flags: beforeAuth | whileListening | neverQueued, run: (*c).reset},
		{name: "hello", arity: -1, flags: beforeAuth | notInMulti, run: (*c).hello},
		{name: "auth", arity: -2, flags: beforeAuth | notInMulti, run: (*c).auth},
		family("client", -2,
			command{name: "id", arity: 2, run: (*c).clientID},
			command{name: "getname", arity: 2, run: (*c).getName},
			command{name: "setname", arity: 3, run: (*c).setName},
			command{name: "setinfo", arity: 4, run: (*c).setInfo},
			command{name: "reply", arity: 3, flags: notInMulti, run: (*c).setReply},
			command{name: "tracking", arity: -3, run: (*c).tracking}),

		{name: "multi", arity: 1, flags: neverQueued, run: (*c).multi},
		{name: "exec", arity: 1, flags: neverQueued, run: (*c).exec},
		{name: "discard", arity: 1, flags: neverQueued, run: (*c).discard},

		{name: "echo", arity: 2, run: (*c).echo},
		{name: "select", arity: 2, run: (*c).selectDatabase},
		{name: "info", arity: -1, run: (*c).info},
		{name: "flushall", arity: -1, run: (*c).flushAll},
		family("function", -2, command{name: "flush", arity: -2, run: (*c).flushFunctions}),
		family("config", -2, command{name: "get", arity: -3, run: (*c).getConfig}),
		family("command", -1,
			command{name: "count", arity: 2, run: (*c).countCommands},
			command{name: "info", arity: -2, run: (*c).describeCommands},
			command{name: "docs", arity: -2, run: (*c).documentCommands}),
	}
	find(commands, "", []byte("command")).run = (*c).describeCommands
}

// family returns a command with subcommands, and with a HELP that lists them.
func family(name string, arity int, members ...command) command {
	help := func(c *connection, _ [][]byte) error {
		c.replies.array(len(members))
		for _, member := range members {
			c.replies.status(strings.ToUpper(strings.Replace(member.name, "|", " ", 1)))
		}
		return nil
	}
	members = append(members, command{name: "help", arity: 2, run: help})
	for i := range members {
		members[i].name = name + "|" + members[i].name
	}
	return command{name: name, arity: arity, subcommands: members}
}

// find returns the command that is called prefix and then name, or nil.
func find(table []command, prefix string, name []byte) *command {
	if i := slices.IndexFunc(table, func(c command) bool { return is(name, c.name[len(prefix):]) }); i >= 0 {
		return &table[i]
	}
	return nil
}

// obey carries out one request.
func (c *connection) obey(r *request) {
	// The path of every throughput benchmark: a PUBLISH that has nothing to do
	// but to be counted.
	if isPublish(r.args) && c.greeted && c.caller != nil && c.subscriptions == 0 && c.transaction == nil && !c.skipNextReply {
		c.gather(r.args)
		return
	}
	if len(r.args) == 0 && r.excess == (excess{}) {
		return
	}
	if c.publishNow(); c.ended.Err() != nil {
		return
	}
	if len(r.args) > 0 && r.isHTTP(!c.greeted) {
		c.server.config.Logger.Warn("closed a Redis connection that sent an HTTP request", "address", c.address())
		c.replies.clear()
		c.end(errHungUp)
		return
	}
	c.greeted = true
	c.replies.muted, c.skipNextReply = c.repliesOff || c.skipNextReply, false
	switch command, err := c.admit(r); {
	case err != nil:
		c.refuse(command, err)
	case c.transaction != nil && command.flags&neverQueued == 0:
		c.enqueue(command, r.args)
	default:
		c.run(command, r.args)
	}
	c.replies.muted = c.repliesOff
}

func (c *connection) run(command *command, args [][]byte) {
	if err := command.run(c, args); err != nil {
		c.replies.fail(err)
	}
	if len(c.replies.bytes()) >= flushBytes {
		c.flush()
	}
}

// admit finds a request's command, and checks, in Redis's order, that it may run.
func (c *connection) admit(r *request) (*command, error) {
	if r.excess != (excess{}) {
		return nil, c.explain(r.excess)
	}
	command := find(commands, "", r.args[0])
	if command == nil {
		return nil, errUnknownCommand(r.args)
	}
	if parent := command; parent.subcommands != nil && len(r.args) > 1 {
		if command = find(parent.subcommands, parent.name+"|", r.args[1]); command == nil {
			return nil, errSubcommand("unknown subcommand", strings.ToUpper(parent.name), r.args[1])
		}
	}
	switch count := len(r.args); {
	case count != command.arity && (command.arity > 0 || count < -command.arity):
		return command, errArity(command.name)
	case c.caller == nil && command.flags&beforeAuth == 0:
		return command, errNoAuth
	case c.transaction != nil && command.flags&notInMulti != 0:
		return command, errorf("Command not allowed inside a transaction")
	case c.listening() && command.flags&whileListening == 0:
		return command, errorf("Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET "+
			"are allowed in this context", command.name)
	}
	return command, nil
}

// listening reports whether the client is in RESP2's subscriber mode.
func (c *connection) listening() bool { return c.subscriptions > 0 && c.replies.protocol == resp2 }

func (c *connection) explain(e excess) *broker.Error {
	config := &c.server.config
	if e.args > 0 {
		return broker.Errorf(broker.TooLarge, "the command has %d arguments; the limit is %d names", e.args-1, config.MaxRequestItems)
	}
	if refusal := c.server.broker.CheckPayloadSize(e.argBytes); refusal != nil {
		return refusal
	}
	return broker.Errorf(broker.TooLarge, "the command is longer than the limit of %d bytes", config.MaxRequestBytes)
}
