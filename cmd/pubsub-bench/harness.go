package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// A benchmark is one workload, measured on several systems.
type benchmark struct {
	name    string
	systems []system
	// compared are the metrics that get a ratio. The first is the headline.
	compared []*metric
	// shown are further columns.
	shown []*metric
	// once marks a slow, steady measurement that is not worth repeating.
	once    bool
	measure func(t *trial) (sample, error)
}

// A harness runs benchmarks and collects their results.
type harness struct {
	*options
	report, progress io.Writer

	programs map[*program]installation
	results  []result // of the suite that is running
	failures []error
}

func newHarness(o *options, report, progress io.Writer) *harness {
	return &harness{options: o, report: report, progress: progress, programs: map[*program]installation{}}
}

// runSuites runs the chosen suites and reports on each as it ends.
func (h *harness) runSuites(ctx context.Context) error {
	names := h.Suites
	if slices.Contains(names, "all") {
		names = suiteNames()
	}
	var all []result
	for _, name := range names {
		h.results = nil
		if err := suites[name].run(ctx, h); err != nil {
			return err
		}
		if suites[name].ranked {
			rank(h.results)
		}
		if len(h.results) > 0 {
			fmt.Fprintf(h.report, "### %s\n\n%s\n\n%s", name, suites[name].about, tables(h.results))
		}
		all = append(all, h.results...)
	}
	if len(all) == 0 {
		return fmt.Errorf("--workloads and --systems leave nothing to run in %s", strings.Join(names, ", "))
	}
	fmt.Fprintln(h.report, h.conditions())
	if h.Chart != "" {
		h.failures = append(h.failures, os.WriteFile(h.Chart, []byte(chart(all)), 0o644))
	}
	return errors.Join(h.failures...)
}

// wants reports whether --workloads admits a benchmark of this name.
func (h *harness) wants(name string) bool {
	return len(h.Workloads) == 0 || slices.ContainsFunc(h.Workloads, func(part string) bool {
		return strings.Contains(strings.ToLower(name), strings.ToLower(part))
	})
}

// run measures the wanted benchmarks and adds them to the report.
func (h *harness) run(ctx context.Context, benchmarks ...benchmark) error {
	for _, b := range benchmarks {
		if !h.wants(b.name) {
			continue
		}
		measured, err := h.measure(ctx, b)
		if err != nil {
			return err
		}
		if len(measured.entries) > 0 {
			h.results = append(h.results, measured)
		}
	}
	return nil
}

// measure takes the wanted systems in turn, starting each round with another,
// so that a change in the machine's speed falls on all alike. A system that
// fails is dropped, and the others carry on.
func (h *harness) measure(ctx context.Context, b benchmark) (result, error) {
	measured := result{benchmark: b}
	for _, s := range b.systems {
		base, _, _ := strings.Cut(s.server.name, "+")
		named := func(name string) bool { return strings.EqualFold(name, base) }
		if len(h.Systems) == 0 || slices.ContainsFunc(h.Systems, named) {
			measured.entries = append(measured.entries, &entry{system: s})
		}
	}
	rounds := h.Rounds
	if b.once {
		rounds = 1
	}
	for round := range rounds {
		for turn := range measured.entries {
			e := measured.entries[(round+turn)%len(measured.entries)]
			if e.failed {
				continue
			}
			label := fmt.Sprintf("%s, %s, round %d of %d", b.name, e.system, round+1, rounds)
			taken, err := h.try(ctx, e.system, b.measure)
			switch {
			case ctx.Err() != nil:
				return result{}, context.Cause(ctx)
			case errors.Is(err, errNotInstalled):
				return result{}, err
			case err != nil:
				e.failed = true
				h.failures = append(h.failures, fmt.Errorf("%s: %w", label, err))
				fmt.Fprintf(h.progress, "%s: failed: %v\n", label, err)
			default:
				e.samples = append(e.samples, taken)
				headline := b.compared[0]
				fmt.Fprintf(h.progress, "%s: %s %s\n", label, headline.title, headline.format(taken[headline]))
			}
		}
	}
	return measured, nil
}
