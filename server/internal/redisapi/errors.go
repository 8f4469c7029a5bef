package redisapi

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/pubsub/pubsub/server/internal/broker"
)

// errorCodes has the reasons that client libraries tell apart; the rest are ERR.
// None is a code on which a library would repeat a publish, such as TRYAGAIN.
var errorCodes = map[broker.Reason]string{
	broker.Unauthenticated: "NOAUTH",
	broker.Denied:          "NOPERM",
	broker.BacklogFull:     "OOM",
}

// A replyError is an error as a client reads it: a code, a space and a text.
type replyError string

func (e replyError) Error() string { return string(e) }

func errorf(format string, args ...any) replyError {
	return replyError("ERR " + fmt.Sprintf(format, args...))
}

// Clients match on these texts, so they are Redis's.
const (
	errSyntax        replyError = "ERR syntax error"
	errNoAuth        replyError = "NOAUTH Authentication required."
	errWrongPassword replyError = "WRONGPASS invalid username-password pair or user is disabled."
	errNoPassword    replyError = "ERR AUTH <password> called without any password configured for the default user. " +
		"Are you sure your configuration is correct?"
	errHelloNoAuth replyError = "NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
		"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol " +
		"version at the same time"
)

// errHungUp ends a connection with nothing more to say.
var errHungUp = errors.New("the connection is over")

// replyTo returns what a client is told of err: nothing, if it is no refusal.
func replyTo(err error) replyError {
	if reply, ok := errors.AsType[replyError](err); ok {
		return reply
	}
	if refusal := broker.AsError(err); refusal != nil {
		return replyError(cmp.Or(errorCodes[refusal.Reason], "ERR") + " " + refusal.Detail)
	}
	return ""
}

// maxEchoBytes is how much of a client's text an error repeats.
const maxEchoBytes = 128

func clip(text []byte, limit int) []byte { return text[:min(len(text), limit)] }

func errArity(name string) replyError {
	return errorf("wrong number of arguments for '%s' command", name)
}

func errUnknownCommand(args [][]byte) replyError {
	var echo []byte
	for _, arg := range args[1:] {
		if len(echo) < maxEchoBytes {
			echo = fmt.Appendf(echo, "'%s' ", clip(arg, maxEchoBytes-len(echo)))
		}
	}
	if echo == nil {
		return errorf("unknown command '%s'", clip(args[0], maxEchoBytes))
	}
	return errorf("unknown command '%s', with args beginning with: %s", clip(args[0], maxEchoBytes), echo)
}

func errSubcommand(problem, command string, subcommand []byte) replyError {
	return errorf("%s '%s'. Try %s HELP.", problem, clip(subcommand, maxEchoBytes), command)
}

func errSubcommandArity(command string, subcommand []byte) replyError {
	return errSubcommand("unknown subcommand or wrong number of arguments for", command, subcommand)
}
