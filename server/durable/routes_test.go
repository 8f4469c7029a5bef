package durable_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pubsub/pubsub/hub/match"
	"github.com/pubsub/pubsub/server/durable"
)

func TestRoutesAgreeWithTryingEveryDurableAsTheyComeAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	stems := []string{"", "a", "user.", "é", strings.Repeat("x", 61), strings.Repeat("x", 200)}
	channel := func() string { return fmt.Sprint(stems[random.IntN(len(stems))], random.IntN(300)) }
	shapes := []string{"%s", "%s*", "%s?", `\%s*`, "%s*", "%s[0-4]", "*%s"}

	var routes durable.Routes[string]
	var scratch durable.Matches[string]
	durables := map[string]durable.Settings{}
	for step := range 3000 {
		name := fmt.Sprint(random.IntN(60))
		if emptying := step/500%2 == 1; emptying || random.IntN(4) == 0 {
			routes.Remove(name)
			delete(durables, name)
		} else {
			pattern := fmt.Sprintf(shapes[random.IntN(len(shapes)-step/2000)], channel())
			settings := durable.Settings{Name: name, Channels: []string{channel()}, Patterns: []string{pattern}}
			if err := routes.Set(&settings, name, 0); err != nil {
				t.Fatal(err)
			}
			durables[name] = settings
		}

		probes := []string{channel(), channel()}
		if settings, ok := durables[fmt.Sprint(random.IntN(60))]; ok {
			probes = append(probes, settings.Channels[0], match.Outline(settings.Patterns[0]).Prefix()+"3")
		}
		for _, probe := range probes {
			want := matching(t, durables, probe)
			if got := slices.Sorted(slices.Values(routes.Match(probe, &scratch))); !slices.Equal(got, want) {
				t.Fatalf("step %d: %q goes to %v, want %v", step, probe, got, want)
			}
		}
		if routes.Empty() != (len(durables) == 0) {
			t.Fatalf("step %d: Empty is %v with %d durables", step, routes.Empty(), len(durables))
		}
	}
}

func TestADurableIsAlwaysFoundWhileItAndOthersChange(t *testing.T) {
	var routes durable.Routes[string]
	set := func(name string, step int) {
		settings := durable.Settings{Name: name, Channels: []string{name, fmt.Sprint(step)}, Patterns: []string{name + "s.*"}}
		if err := routes.Set(&settings, name, 0); err != nil {
			t.Error(err)
		}
	}
	set("order", 0)
	var done atomic.Bool
	var changer sync.WaitGroup
	defer changer.Wait()
	changer.Go(func() {
		defer done.Store(true)
		for step := range 3000 {
			set("order", step)
			set(fmt.Sprint("other", step), step)
			routes.Remove(fmt.Sprint("other", step-step%20))
		}
	})
	var scratch durable.Matches[string]
	for last := false; !last; {
		last = done.Load()
		for _, channel := range []string{"order", "orders.eu"} {
			if got := routes.Match(channel, &scratch); routes.Empty() || !slices.Equal(got, []string{"order"}) {
				t.Fatalf("%q goes to %v", channel, got)
			}
		}
	}
}

func matching(t *testing.T, durables map[string]durable.Settings, channel string) (names []string) {
	for name, settings := range durables {
		pattern, err := match.Compile(settings.Patterns[0])
		if err != nil {
			t.Fatal(err)
		}
		if settings.Channels[0] == channel || pattern.Match(channel) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
