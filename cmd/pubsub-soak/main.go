// Command pubsub-soak runs the server under random load and faults, and checks each
// of its promises against what the clients saw. See docs/testing.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/pubsub/pubsub/internal/soak"
	"github.com/pubsub/pubsub/internal/soak/history"
)

const (
	// longestRound bounds memory: a round's history is checked and dropped before the next.
	longestRound = time.Minute
	clusterNodes = 3
)

type commands struct {
	Run   runCommand   `cmd:"" default:"withargs" help:"Run the soak."`
	Check checkCommand `cmd:"" help:"Check a saved history again."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parsed := kong.Parse(&commands{}, kong.Name("pubsub-soak"), kong.BindTo(ctx, (*context.Context)(nil)))
	report := &report{out: os.Stdout}
	parsed.FatalIfErrorf(parsed.Run(report))
	if report.conclude() > 0 {
		parsed.Exit(1)
	}
}

type checkCommand struct {
	History string `arg:"" type:"existingfile" help:"A history.json.gz that a failed round saved."`
}

func (c *checkCommand) Run(report *report) error {
	h, err := history.Load(c.History)
	if err == nil {
		report.check(report.out, h)
	}
	return err
}

type runCommand struct {
	Server     string        `default:"bin/pubsub" type:"existingfile" help:"The pubsub program."`
	NATSServer string        `name:"nats-server" default:"nats-server" help:"The NATS program, for the cluster."`
	Seed       *uint64       `help:"Seeds the first round's choices, and one more each later round's; random by default."`
	Duration   time.Duration `default:"25s" help:"How long the load lasts, over all rounds."`
	Mode       string        `default:"both" enum:"single,cluster,both" help:"One of single, cluster and both, which take turns."`
	Output     string        `default:"bin/soak" type:"path" help:"Where a failed round is kept."`
	Keep       bool          `help:"Keep the rounds that pass too."`
}

func (c *runCommand) Run(ctx context.Context, report *report) error {
	if c.Duration <= 0 {
		return fmt.Errorf("--duration, %s, is not positive", c.Duration)
	}
	seed := rand.Uint64N(1e9)
	if c.Seed != nil {
		seed = *c.Seed
	}
	sizes := map[string][]int{"single": {1}, "cluster": {clusterNodes}, "both": {1, clusterNodes}}[c.Mode]
	rounds := len(sizes) * int((c.Duration-1)/(time.Duration(len(sizes))*longestRound)+1)
	for i := range rounds {
		config := soak.Config{
			Server: c.Server, NATSServer: c.NATSServer,
			Seed: seed + uint64(i), Nodes: sizes[i%len(sizes)], Duration: c.Duration / time.Duration(rounds),
		}
		fmt.Fprintf(report.out, "round %d of %d: %s\n", i+1, rounds, flags(config))
		if err := c.round(ctx, config, report); ctx.Err() != nil {
			fmt.Fprintln(report.out, "  interrupted, and not checked")
			report.conclude()
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// flags returns the flags that repeat one round.
func flags(config soak.Config) string {
	mode := "single"
	if config.Nodes > 1 {
		mode = "cluster"
	}
	return fmt.Sprintf("--mode %s --seed %d --duration %s", mode, config.Seed, config.Duration)
}

func (c *runCommand) round(ctx context.Context, config soak.Config, report *report) (err error) {
	if err := os.MkdirAll(c.Output, 0o750); err != nil {
		return err
	}
	if config.Directory, err = os.MkdirTemp(c.Output, fmt.Sprintf("seed-%d-", config.Seed)); err != nil {
		return err
	}
	h, err := soak.Run(ctx, config)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w; the logs are in %s", err, config.Directory)
	}
	if err != nil {
		return os.RemoveAll(config.Directory)
	}
	details, err := os.Create(filepath.Join(config.Directory, "report.txt"))
	if err != nil {
		return err
	}
	defer details.Close()
	fmt.Fprintln(details, flags(config))
	if report.check(io.MultiWriter(report.out, details), h) == 0 && !c.Keep {
		return os.RemoveAll(config.Directory)
	}
	fmt.Fprintf(report.out, "  the history and logs are in %s\n", config.Directory)
	return errors.Join(h.Save(filepath.Join(config.Directory, "history.json.gz")), os.RemoveAll(filepath.Join(config.Directory, "data")))
}
