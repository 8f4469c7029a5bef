//go:build linux

// Command pubsub-overload runs the server with its default limits under more load
// than it should ever meet, and prints what it measured beside each bound.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Server    string        `default:"bin/pubsub" type:"existingfile" help:"The server's binary."`
	Scenarios []string      `enum:"${scenarios}" default:"${scenarios}" placeholder:"NAME" help:"Which to run, of ${scenarios}; all by default."`
	Scale     float64       `default:"1" help:"The fraction of the full load, from 0.1 to 1."`
	MaxMemory int64         `default:"4096" placeholder:"MIB" help:"A server whose resident memory passes this is killed; ${default} by default."`
	MaxTime   time.Duration `default:"2m" help:"A server that is still running after this is killed."`
}

func (o *options) Validate() error {
	if inRange := o.Scale >= 0.1 && o.Scale <= 1; !inRange {
		return fmt.Errorf("--scale is %v; it must be from 0.1 to 1", o.Scale)
	}
	return nil
}

// scaled is the part of a full count that this run uses.
func (o *options) scaled(count int) int { return int(float64(count) * o.Scale) }

type scenario struct {
	name string
	run  func(context.Context, *report) error
}

var scenarios = []scenario{
	{"connections", growth{overGRPC, 10_000, 10_000, "subscribe"}.run},
	{"connections-redis", growth{overRedis, 10_000, 10_000, "subscribe"}.run},
	{"subscriptions", growth{overGRPC, 100, 1_000_000, "subscribe"}.run},
	{"subscriptions-redis", growth{overRedis, 100, 1_000_000, "subscribe"}.run},
	{"pattern-subscriptions", growth{overGRPC, 100, 1_000_000, "psubscribe"}.run},
	{"stalled", beside(stalled{overGRPC, 16 * kib}.run)},
	{"stalled-large", beside(stalled{overGRPC, mib}.run)},
	{"stalled-redis", beside(stalled{overRedis, 16 * kib}.run)},
	{"stream-after-stream", beside(stallStreamAfterStream)},
	{"unread-confirmations", beside(leaveConfirmationsUnread)},
	{"unread-receipts", beside(leaveReceiptsUnread)},
	{"unread-answers", beside(leaveAnswersUnread)},
	{"unread-redis", beside(leaveRedisRepliesUnread)},
	{"half-sent", beside(halfSent{1, 10_000}.run)},
	{"half-sent-connections", beside(halfSent{1000, 1}.run)},
	{"half-sent-redis", beside(leaveRedisCommandsHalfSent)},
	{"large-at-once", beside(publishLargeAtOnce)},
	{"silent", beside(staySilent)},
	{"alike-patterns", beside(holdAlikePatterns)},
	{"nested-patterns", beside(holdNestedPatterns)},
	{"descriptors", beside(exhaustDescriptors)},
}

func main() {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	var o options
	parsed := kong.Parse(&o, kong.Name("pubsub-overload"), kong.Vars{"scenarios": strings.Join(names, ",")})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parsed.FatalIfErrorf(run(ctx, &o, os.Stdout))
}

func run(ctx context.Context, o *options, out io.Writer) error {
	r := &report{options: o, out: out}
	fmt.Fprint(out, "| scenario | what | measured | bound | |\n|---|---|---|---|---|\n")
	for _, s := range scenarios {
		if r.scenario = s.name; slices.Contains(o.Scenarios, s.name) && ctx.Err() == nil {
			if err := s.run(ctx, r); err != nil {
				r.row("the run", fmt.Sprintf("%q", err), "no error", false)
			}
		}
	}
	if r.misses > 0 {
		return fmt.Errorf("%d of %d bounds were missed", r.misses, r.rows)
	}
	return context.Cause(ctx)
}
