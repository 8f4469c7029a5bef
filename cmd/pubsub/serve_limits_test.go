package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/internal/wire"
	"github.com/pubsub/pubsub/server"
	"github.com/pubsub/pubsub/server/servertest"
)

func TestTheFewestItemsThatMayBeAllowedAreEnoughForTheClient(t *testing.T) {
	sh := shellAt(t, servertest.Listen(t, func(c *server.Config) { c.MaxRequestItems = wire.MaxClientItems }).Addr())
	sh.pipe(strings.Repeat("x\n", 20*wire.MaxClientItems), "publish", "a").prints("0\n")
	sh.run("serve", fmt.Sprint("--max-request-items=", wire.MaxClientItems-1)).fails(exitUsage, fmt.Sprint(wire.MaxClientItems))
}
