//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	pubsubv1 "github.com/pubsub/pubsub/gen/pubsub/v1"
	"github.com/pubsub/pubsub/hub"
	"github.com/pubsub/pubsub/hub/match"
)

const busyChannel = "orders.europe.created"

// A crowd is more patterns of one shape than a client may hold.
type crowd struct {
	shape    string
	patterns []string
}

// holdAlikePatterns takes all that it can of the patterns that every publish must try.
func holdAlikePatterns(ctx context.Context, t trial) error {
	return holdPatterns(ctx, t, crowd{"literals", numbered("*tenant%d*", 0, 5000)})
}

// holdNestedPatterns does so for several prefixes of a channel, with the shapes that are
// slowest to rule out: as many pieces between stars, or as many gaps in classes, as a
// pattern's weight allows.
func holdNestedPatterns(ctx context.Context, t trial) error {
	// No channel here has one of these bytes, and no two are neighbours.
	var absent []byte
	for b := byte(1); b < '['; b += 2 {
		if b != '-' {
			absent = append(absent, b)
		}
	}
	return holdPatterns(ctx, t,
		crowd{"many pieces", nearMisses(strings.Repeat("*?", 5) + "*")},
		crowd{"many gaps", nearMisses("*" + strings.Repeat("[^"+string(absent)+"]", 5))})
}

// nearMisses makes patterns that fit the busy channel up to a last class, of capitals.
func nearMisses(middle string) (patterns []string) {
	const letters = 26
	for start := range 4 {
		for i := range letters * letters {
			patterns = append(patterns, fmt.Sprintf("%s%s[%c%c]*", busyChannel[:start], middle, 'A'+i/letters, 'A'+i%letters))
		}
	}
	return patterns
}

// holdPatterns holds each crowd in turn.
func holdPatterns(ctx context.Context, t trial, crowds ...crowd) error {
	stream, err := subscribe(ctx, t.stub(ctx), "subscribe", "nothing")
	if err != nil {
		return err
	}
	for i, c := range crowds {
		held, err := stream.ask("psubscribe", c.patterns)
		if err != nil {
			return err
		}
		atMost(t.report, fmt.Sprintf("%s: patterns granted, of %d", c.shape, len(c.patterns)), held, match.NestedFactor*hub.DefaultMaxAlikePatterns)
		if err := overGRPC.join(ctx, t.process, "psubscribe", []string{fmt.Sprintf("*other%d*", i), "*.other"}); err != nil {
			return fmt.Errorf("another client's patterns: %w", err)
		}
		if err := timePublishes(ctx, t, c.shape); err != nil {
			return err
		}
		dropAll := &pubsubv1.SubscribeRequest_Punsubscribe{Punsubscribe: &pubsubv1.PatternList{}}
		if err := stream.Send(&pubsubv1.SubscribeRequest{Command: dropAll}); err != nil {
			return err
		}
	}
	return nil
}

func timePublishes(ctx context.Context, t trial, shape string) error {
	publisher, err := t.stub(ctx).PublishStream(ctx)
	if err != nil {
		return err
	}
	for _, load := range []struct {
		channel string
		bound   time.Duration
	}{
		{busyChannel, time.Millisecond},
		{strings.Replace(busyChannel, "europe", strings.Repeat("e", 1000), 1), 10 * time.Millisecond},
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
		atMost(t.report, fmt.Sprintf("%s: CPU for a publish to a channel of %d bytes", shape, len(load.channel)), each, load.bound)
	}
	return nil
}
