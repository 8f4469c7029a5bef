package main

import (
	"fmt"
	"os"

	"github.com/pubsub/pubsub/server/auth"
)

type tokenCommand struct {
	Name string `arg:"" help:"The user's name."`
}

func (tokenCommand) Help() string {
	return "The entry, which holds only a hash, goes to standard output, and the token to standard error:\n\n" +
		"\tpubsub token shop >> users.yaml"
}

func (c *tokenCommand) Run() error {
	token, entry, err := auth.NewToken(c.Name)
	if err != nil {
		return err
	}
	if _, err := os.Stdout.WriteString(entry); err != nil {
		return err
	}
	// A script that redirects standard error gets the token and nothing else.
	if isTerminal(os.Stderr) {
		notef("add grants to the entry, as in publish: [\"orders.*\"]; this token is shown only once:")
	}
	_, err = fmt.Fprintln(os.Stderr, token)
	return err
}
