// Command pubsub-bench measures pubsub beside Redis, Valkey and NATS, and prints
// the results as Markdown. docs/benchmarks.md describes the method.
//
// A suite (suite_*.go) registers itself and hands benchmarks to the harness. A
// benchmark measures several systems, each a server paired with a driver
// (driver_*.go), which wraps a client library. Every measurement is a trial, with
// processes and connections of its own. Most trials send a workload through a
// flow, which checks each delivery.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

// options are the flags of a benchmark run.
type options struct {
	Suites    []string      `default:"core" enum:"all,${suites}" help:"Suites to run: ${enum}."`
	Workloads []string      `placeholder:"TEXT" help:"Run only the workloads whose name contains one of these."`
	Systems   []string      `placeholder:"NAME" help:"Run only these servers, such as pubsub,redis,valkey,nats."`
	Rounds    int           `default:"5" help:"Runs of each workload on each system."`
	Duration  time.Duration `default:"1s" help:"Length of a run, after a warm-up of a quarter of it."`
	Seed      uint64        `default:"1" help:"Seed of the drawn shapes and of the order of channels."`
	WindowMiB int           `default:"16" name:"window-mib" help:"Most MiB that may be published and not yet delivered."`
	BacklogMB int           `default:"5000" name:"backlog-mb" help:"Megabytes of payload that the backlog suite stores."`

	Server    string            `placeholder:"FILE" help:"The pubsub binary."`
	Redis     string            `placeholder:"FILE" help:"The redis-server binary."`
	Valkey    string            `placeholder:"FILE" help:"The valkey-server binary."`
	NATS      string            `placeholder:"FILE" name:"nats" help:"The nats-server binary."`
	Arguments map[string]string `placeholder:"NAME=ARGS" help:"More arguments for a server, such as 'redis=--io-threads 4'."`

	Chart      string `placeholder:"FILE" help:"Draw the ratios as an SVG bar chart."`
	CPUProfile string `placeholder:"FILE" name:"cpu-profile" help:"Write a CPU profile of the harness and the clients in it."`
}

func main() {
	var commands struct {
		Run        options    `cmd:"" default:"withargs" help:"Run benchmarks (the default)."`
		ServeEmpty serveEmpty `cmd:"" hidden:""`
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command := kong.Parse(&commands,
		kong.Description("Measure pubsub beside Redis, Valkey and NATS."),
		kong.Vars{"suites": strings.Join(suiteNames(), ",")},
		kong.BindTo(ctx, (*context.Context)(nil)))
	command.FatalIfErrorf(command.Run())
}

// Validate is called by kong.
func (o *options) Validate() error {
	if o.Rounds < 1 || o.Duration <= 0 || o.WindowMiB < 1 || o.BacklogMB < 1 {
		return errors.New("--rounds, --duration, --window-mib and --backlog-mb must be above zero")
	}
	return nil
}

// Run is called by kong.
func (o *options) Run(ctx context.Context) error {
	// Without a heap of an application's size, the collector would run hundreds
	// of times a second and punish the clients that allocate for each message.
	ballast := make([]byte, 64<<20)
	defer runtime.KeepAlive(ballast)

	if o.CPUProfile != "" {
		file, err := os.Create(o.CPUProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return newHarness(o, os.Stdout, os.Stderr).runSuites(ctx)
}

// A suite is a set of benchmarks that share a table.
type suite struct {
	about  string // a sentence for the report
	ranked bool   // list the worst ratio first
	run    func(ctx context.Context, h *harness) error
}

var suites = map[string]suite{}

// register adds a suite. Call it from the init function of the suite's file.
func register(name string, s suite) {
	if _, taken := suites[name]; taken {
		panic(fmt.Sprintf("two suites are named %q", name))
	}
	suites[name] = s
}

func suiteNames() []string { return slices.Sorted(maps.Keys(suites)) }
