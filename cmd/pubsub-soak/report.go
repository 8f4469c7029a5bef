package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pubsub/pubsub/internal/soak/check"
	"github.com/pubsub/pubsub/internal/soak/history"
)

// maxShown is how many of one checker's violations are printed.
const maxShown = 5

// A report adds up the rounds.
type report struct {
	out                            io.Writer
	operations, faults, violations int
}

// check checks one round, describes it, and returns the number of its violations.
func (r *report) check(out io.Writer, h *history.History) (violations int) {
	faults, endings, checked := map[string]int{}, map[string]int{}, map[string]int{}
	for _, f := range h.Faults {
		faults[string(f.Kind)]++
	}
	for _, s := range h.Sessions {
		endings[strings.ToLower(strings.TrimPrefix(string(s.Ending), "REASON_"))]++
	}
	results := check.All(h)
	for _, result := range results {
		checked[result.Checker] = result.Checked
	}
	fmt.Fprintf(out, "  faults:  %s\n  endings: %s\n  checked: %s\n", tally(faults), tally(endings), tally(checked))
	fmt.Fprintf(out, "  longest time with no publish acknowledged: %s\n", h.LongestOutage().Round(time.Millisecond))
	for _, result := range results {
		violations += len(result.Violations)
		for i, violation := range result.Violations {
			if i == maxShown {
				fmt.Fprintf(out, "  VIOLATION %s: and %d more\n", result.Checker, len(result.Violations)-i)
				break
			}
			fmt.Fprintf(out, "  VIOLATION %s: %s\n", result.Checker, violation)
		}
	}
	r.operations += h.Operations()
	r.faults += h.Injected()
	r.violations += violations
	return violations
}

func tally(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return strings.Join(parts, ", ")
}

// conclude prints the last line, and returns the number of violations.
func (r *report) conclude() int {
	fmt.Fprintf(r.out, "%d operations, %d faults, %d violations\n", r.operations, r.faults, r.violations)
	return r.violations
}
