package redisapi

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The commands here do no work. Libraries and tools send them around their real
// ones, and get the answers of a standalone Redis that holds no data.

const (
	// redisVersion is the Redis whose behaviour clients may expect.
	redisVersion = "8.0.0"
	databases    = 16
)

func (c *connection) selectDatabase(args [][]byte) error {
	switch n, ok := parseInteger(args[1]); {
	case !ok:
		return errorf("value is not an integer or out of range")
	case n < math.MinInt32 || n > math.MaxInt32:
		return errorf("value is out of range, value must between %d and %d", math.MinInt32, math.MaxInt32)
	case n < 0 || n >= databases:
		return errorf("DB index is out of range")
	}
	return c.ok()
}

func isFlushMode(arg []byte) bool { return is(arg, "sync") || is(arg, "async") }

func (c *connection) flushAll(args [][]byte) error {
	if len(args) > 2 || len(args) == 2 && !isFlushMode(args[1]) {
		return errSyntax
	}
	return c.ok()
}

func (c *connection) flushFunctions(args [][]byte) error {
	switch {
	case len(args) > 3:
		return errSubcommandArity("FUNCTION", args[1])
	case len(args) == 3 && !isFlushMode(args[2]):
		return errorf("FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	return c.ok()
}

func (c *connection) info(args [][]byte) error {
	s := c.server
	var text []string
	for _, section := range []struct{ name, fields string }{
		{"Server", fmt.Sprintf("redis_version:%s\r\nserver_name:pubsub\r\nredis_mode:standalone\r\nuptime_in_seconds:%d\r\n",
			redisVersion, time.Since(s.started)/time.Second)},
		{"Clients", fmt.Sprintf("connected_clients:%d\r\n", s.clients.Load())},
		{"Persistence", "loading:0\r\n"},
		{"Replication", "role:master\r\nconnected_slaves:0\r\n"},
		{"Cluster", "cluster_enabled:0\r\n"},
		{"Keyspace", ""},
	} {
		name := strings.ToLower(section.name)
		selects := func(arg []byte) bool {
			return is(arg, name) || is(arg, "default") || is(arg, "all") || is(arg, "everything")
		}
		if len(args) == 1 || slices.ContainsFunc(args[1:], selects) {
			text = append(text, "# "+section.name+"\r\n"+section.fields)
		}
	}
	c.replies.verbatim(strings.Join(text, "\r\n"))
	return nil
}

var settings = [][2]string{
	{"appendonly", "no"},
	{"databases", strconv.Itoa(databases)},
	{"notify-keyspace-events", ""},
	{"save", ""},
	{"timeout", "0"},
}

func (c *connection) getConfig(args [][]byte) error {
	var found []string
	for _, setting := range settings {
		selects := func(pattern []byte) bool {
			matched, _ := path.Match(strings.ToLower(string(pattern)), setting[0])
			return matched
		}
		if i := slices.IndexFunc(args[2:], selects); i >= 0 {
			if is(args[2+i], setting[0]) {
				setting[0] = string(args[2+i]) // a name comes back as it was spelt
			}
			found = append(found, setting[:]...)
		}
	}
	c.replies.pairs(len(found) / 2)
	c.replies.bulk(found...)
	return nil
}

func (c *connection) countCommands([][]byte) error {
	c.replies.integer(len(commands))
	return nil
}

func (c *connection) documentCommands([][]byte) error {
	c.replies.pairs(0)
	return nil
}

// describeCommands is COMMAND and COMMAND INFO.
func (c *connection) describeCommands(args [][]byte) error {
	if len(args) <= 2 {
		c.replies.commands(commands)
		return nil
	}
	c.replies.array(len(args) - 2)
	for _, name := range args[2:] {
		if command := find(commands, "", name); command != nil {
			c.replies.command(command)
		} else {
			c.replies.null()
		}
	}
	return nil
}

func (r *replies) commands(table []command) {
	r.array(len(table))
	for i := range table {
		r.command(&table[i])
	}
}

func (r *replies) command(c *command) {
	r.array(10)
	r.bulk(c.name)
	r.integer(c.arity)
	r.set(0)      // flags
	for range 3 { // the first key, the last, and the step between them
		r.integer(0)
	}
	for range 3 { // ACL categories, tips, and key specifications
		r.set(0)
	}
	r.commands(c.subcommands)
}
