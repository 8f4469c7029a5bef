// Pubsub runs the server, and publishes and subscribes from a shell.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type commands struct {
	Serve       serveCommand       `cmd:"" help:"Run the server."`
	Publish     publishCommand     `cmd:"" help:"Publish a message, a file, or each line of standard input."`
	Subscribe   subscribeCommand   `cmd:"" help:"Print the messages of channels as they arrive."`
	Psubscribe  psubscribeCommand  `cmd:"" help:"Print the messages of every channel that matches a pattern."`
	Consume     consumeCommand     `cmd:"" help:"Print and acknowledge the messages of a durable."`
	Durables    durablesCommand    `cmd:"" help:"Manage durables, which keep messages while nobody is listening."`
	Channels    channelsCommand    `cmd:"" help:"List the channels that have a subscriber."`
	Numsub      numsubCommand      `cmd:"" help:"Count the subscribers of channels."`
	Numpat      numpatCommand      `cmd:"" help:"Count the distinct patterns in use."`
	Subscribers subscribersCommand `cmd:"" help:"List a server's subscribers, furthest behind first."`
	Health      healthCommand      `cmd:"" help:"Exit with 0 only if the server is serving."`
	Token       tokenCommand       `cmd:"" help:"Make a token and its entry for the users file."`
	Completion  completionCommand  `cmd:"" help:"Print the completion script for bash, zsh or fish."`
	Complete    completeCommand    `cmd:"" hidden:""`
	Version     versionCommand     `cmd:"" help:"Print the version."`
}

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean end and a later one kills. The delay is
	// for supervisors such as timeout(1), which send their signal twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	os.Exit(run(ctx, os.Args[1:]))
}

func run(ctx context.Context, args []string) (exitCode int) {
	parser := kong.Must(new(commands),
		kong.Name("pubsub"),
		kong.Description("Redis-style publish and subscribe over gRPC."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.DefaultEnvars("PUBSUB"),
		limitDefaults(),
		kong.KindMapper(reflect.String, kong.MapperFunc(decodeVerbatim)),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err == nil {
		err = refuseEmptyFlags(command)
	}
	if err != nil {
		notef("%v (see --help)", err)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		if errors.Is(err, context.Canceled) {
			err = errInterrupted
		}
		notef("%v", err)
		return exitFailure
	}
	return 0
}

// refuseEmptyFlags catches a shell variable that was not set. Taken as no flag at
// all, --file "$f" would publish nothing, and --tls-ca "$ca" would connect without
// TLS. For serve, an empty flag turns off what a variable asks for.
func refuseEmptyFlags(command *kong.Context) error {
	if command.Command() == "serve" {
		return nil
	}
	for _, step := range command.Path {
		if flag := step.Flag; flag != nil && flag.Target.Kind() == reflect.String && flag.Target.String() == "" {
			return fmt.Errorf("--%s is empty", flag.Name)
		}
	}
	return nil
}

var errInterrupted = errors.New("interrupted")

// decodeVerbatim replaces kong's decoder of strings, which would turn the bytes
// of a payload that is not UTF-8 into U+FFFD.
func decodeVerbatim(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	if err != nil {
		return err
	}
	target.SetString(token.String())
	return nil
}
