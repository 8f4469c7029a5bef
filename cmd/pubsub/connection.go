package main

import (
	"fmt"
	"os"

	"github.com/pubsub/pubsub/client"
)

// connectionFlags are embedded in every command that talks to a server.
type connectionFlags struct {
	Server string `short:"s" default:"127.0.0.1:50051" placeholder:"HOST:PORT" help:"The server's address (default: ${default})."`
}

// withClient runs use with a client of the server, and then closes it.
func (f *connectionFlags) withClient(use func(*client.Client) error) error {
	c, err := client.New(f.Server, client.WithName(fmt.Sprintf("pubsub-cli/%d", os.Getpid())))
	if err != nil {
		return err
	}
	defer c.Close()
	return use(c)
}
