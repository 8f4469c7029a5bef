//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
)

const busyChannel = "orders.europe.created"

// holdAlikePatterns takes all that it can of the patterns that every publish must try.
func holdAlikePatterns(ctx context.Context, t trial) error {
	return holdPatterns(ctx, t, numbered("*tenant%d*", 0, 5000))
}

// holdNestedPatterns does so for each prefix and suffix of a channel, with classes,
// which are slower to rule out than literals.
func holdNestedPatterns(ctx context.Context, t trial) error {
	var patterns []string
	for start := range 8 {
		for end := range 8 {
			patterns = append(patterns, numbered(busyChannel[:start]+"*?[%d]*"+busyChannel[len(busyChannel)-end:], 0, 1000)...)
		}
	}
	return holdPatterns(ctx, t, patterns)
}

func holdPatterns(ctx context.Context, t trial, patterns []string) error {
	stream, err := subscribe(ctx, t.stub(ctx), "subscribe", "nothing")
	if err != nil {
		return err
	}
	held, err := stream.ask("psubscribe", patterns)
	if err != nil {
		return err
	}
	atMost(t.report, fmt.Sprintf("patterns granted, of %d", len(patterns)), held, match.NestedFactor*hub.DefaultMaxAlikePatterns)
	if err := overGRPC.join(ctx, t.process, "psubscribe", []string{"*other*", "*"}); err != nil {
		return fmt.Errorf("another client's patterns: %w", err)
	}

	publisher, err := t.stub(ctx).PublishStream(ctx)
	if err != nil {
		return err
	}
	for _, load := range []struct {
		channel string
		bound   time.Duration
	}{
		{busyChannel, 5 * time.Millisecond},
		{strings.Replace(busyChannel, "europe", strings.Repeat("e", 1000), 1), 250 * time.Millisecond},
	} {
		count, before := 0, t.cpu()
		for start := time.Now(); time.Since(start) < time.Second; count += 10 {
			// Runs on one channel are matched once, so these alternate.
			var channels []string
			for i := range 10 {
				channels = append(channels, strings.Replace(load.channel, ".e", ".e"+strings.Repeat("e", i%2), 1))
			}
			if _, err := publish(publisher, channels, nil); err != nil {
				return err
			}
		}
		each := (time.Duration(t.cpu()-before) / time.Duration(count)).Round(time.Microsecond)
		atMost(t.report, fmt.Sprintf("CPU for a publish to a channel of %d bytes", len(load.channel)), each, load.bound)
	}
	return nil
}
