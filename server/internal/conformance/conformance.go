// Package conformance checks a server against a real Redis, by running the same
// random scripts on both and comparing every reply.
//
// Commands and replies are Redis's, whatever the protocol: a driver for another
// one translates. Replies must match byte for byte, apart from the three orders
// that Redis leaves open: of the channels that it lists, of the names that a bare
// unsubscribe confirms, and of the patterns that match one message.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Command is a Redis command, in upper case, and its arguments.
type Command []string

// A Client is a subscribing connection, and another for the other commands.
type Client interface {
	// Call runs one PUBSUB query, or one or more PUBLISH commands as a batch.
	Call(commands []Command) ([]Reply, error)
	// Send gives a subscription command or a PING to the subscribing connection.
	Send(command Command) error
	// Receive waits for the subscribing connection's next reply or message.
	Receive() (Reply, error)
	Close() error
}

// A Driver connects a client, whose calls fail once ctx has ended.
type Driver func(ctx context.Context, addr string) (Client, error)

// A Target is a server, or the nodes of a cluster, that nobody else is using.
type Target struct {
	Driver Driver
	// Addrs are given to a script's clients in turn.
	Addrs []string
}

const (
	suiteScripts = 12
	scriptSteps  = 150
	// scriptTimeout is how a reply that never comes is noticed.
	scriptTimeout = time.Minute
)

// Run compares target with oracle on a fixed set of scripts, as subtests. It stops
// at the first that fails, which may have left subscriptions behind.
func Run(t *testing.T, oracle, target Target) {
	t.Helper()
	for seed := range uint64(suiteScripts) {
		passed := t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), scriptTimeout)
			defer cancel()
			if err := Compare(ctx, oracle, target, NewScript(seed, scriptSteps)); err != nil {
				t.Fatal(err)
			}
		})
		if !passed {
			return
		}
	}
}

// Compare runs a script on both in step, and describes their first difference.
func Compare(ctx context.Context, oracle, target Target, script Script) (err error) {
	var reference, subject session
	defer func() { err = errors.Join(err, reference.close(), subject.close()) }()
	if err := errors.Join(reference.connect(ctx, oracle), subject.connect(ctx, target)); err != nil {
		return err
	}
	for i, step := range script {
		want, err := reference.play(step, outcome{})
		if err != nil {
			return fmt.Errorf("step %d, %v, on the oracle: %w", i, step, err)
		}
		got, err := subject.play(step, want)
		if err != nil {
			return fmt.Errorf("step %d, %v: %w\nwant %v", i, step, err, want)
		}
		if got.String() != want.String() {
			return fmt.Errorf("step %d, %v:\ngot  %v\nwant %v", i, step, got, want)
		}
	}
	return nil
}

// An outcome is everything that one step caused.
type outcome struct {
	answers []Reply
	events  [Clients][]Reply
}

func (o outcome) String() string { return fmt.Sprintf("answers %q, events %q", o.answers, o.events) }

// A session is a script's clients on one target.
type session []Client

func (s *session) connect(ctx context.Context, target Target) error {
	for i := range Clients {
		client, err := target.Driver(ctx, target.Addrs[i%len(target.Addrs)])
		if err != nil {
			return err
		}
		*s = append(*s, client)
	}
	return nil
}

func (s *session) close() (err error) {
	for _, client := range *s {
		err = errors.Join(err, client.Close())
	}
	return err
}

// play runs a step, and waits for at least as many events as expected holds.
func (s *session) play(step Step, expected outcome) (o outcome, err error) {
	actor, first := (*s)[step.Client], step.Commands[0]
	if first[0] == "PUBLISH" || first[0] == "PUBSUB" {
		o.answers, err = actor.Call(step.Commands)
	} else {
		err = actor.Send(first)
	}
	if err != nil {
		return o, err
	}
	for i, client := range *s {
		if i != step.Client && first[0] != "PUBLISH" {
			continue // a stray event shows at this client's next turn
		}
		if o.events[i], err = collect(client, len(expected.events[i])); err != nil {
			return o, fmt.Errorf("client %d, after %q: %w", i, o.events[i], err)
		}
		sortPmessages(o.events[i])
	}
	switch {
	case len(first) == 1 && strings.HasSuffix(first[0], "UNSUBSCRIBE"):
		sortNames(o.events[step.Client])
	case first[0] == "PUBSUB" && first[1] == "CHANNELS":
		slices.SortFunc(o.answers[0].Items, compareReplies)
	}
	return o, nil
}

// collect returns a client's events up to the answer to a PING. It first waits for
// those that are due, since in a cluster the answer could overtake them.
func collect(client Client, due int) (events []Reply, err error) {
	const token = "end of step"
	for {
		if len(events) == due {
			if err := client.Send(Command{"PING", token}); err != nil {
				return events, err
			}
		}
		event, err := client.Receive()
		if err != nil || event.Text == token || event.item(1).Text == token {
			return events, err
		}
		events = append(events, event)
	}
}

func compareReplies(a, b Reply) int { return strings.Compare(a.String(), b.String()) }

// sortPmessages orders each stretch of pmessages that came from one publish.
func sortPmessages(events []Reply) {
	origin := func(r Reply) [3]string { return [3]string{r.item(0).Text, r.item(2).Text, r.item(3).Text} }
	for len(events) > 0 {
		first, n := origin(events[0]), 1
		for first[0] == "pmessage" && n < len(events) && origin(events[n]) == first {
			n++
		}
		slices.SortFunc(events[:n], compareReplies)
		events = events[n:]
	}
}

// sortNames orders the names in confirmations, and leaves their counts in place.
func sortNames(confirmations []Reply) {
	var names []Reply
	for _, confirmation := range confirmations {
		if len(confirmation.Items) < 2 {
			return
		}
		names = append(names, confirmation.Items[1])
	}
	slices.SortFunc(names, compareReplies)
	for i, name := range names {
		confirmations[i].Items[1] = name
	}
}
