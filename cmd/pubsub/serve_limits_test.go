package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestTheFewestItemsThatMayBeAllowedAreEnoughForTheClient(t *testing.T) {
	sh := shellAt(t, servertest.Listen(t, func(c *server.Config) { c.MaxRequestItems = clientItems }).Addr())
	sh.pipe(strings.Repeat("x\n", 20*clientItems), "publish", "a").prints("0\n")
	sh.run("serve", fmt.Sprint("--max-request-items=", clientItems-1)).fails(exitUsage, fmt.Sprint(clientItems))
}
