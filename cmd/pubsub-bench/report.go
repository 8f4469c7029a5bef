package main

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"
)

// tables writes results as Markdown. Neighbours with the same metrics share two
// tables: the ratios, and then every system's figures.
func tables(results []result) string {
	var text strings.Builder
	for len(results) > 0 {
		count := 1
		for count < len(results) && slices.Equal(results[count].compared, results[0].compared) &&
			slices.Equal(results[count].shown, results[0].shown) {
			count++
		}
		text.WriteString(ratioTable(results[:count]))
		text.WriteString(figureTable(results[:count]))
		results = results[count:]
	}
	return text.String()
}

func ratioTable(results []result) string {
	header := []string{"workload", "system"}
	for _, m := range results[0].compared {
		header = append(header, m.title, "best peer", "ratio")
	}
	var rows [][]string
	for _, r := range results {
		for _, e := range r.entries {
			if math.IsNaN(r.ratio(e, r.compared[0])) {
				continue
			}
			row := []string{r.name, e.system.String()}
			for _, m := range r.compared {
				best := r.bestPeer(m)
				row = append(row, figure(e, m), best.system.server.name+" "+figure(best, m),
					fmt.Sprintf("**%.2fx**", r.ratio(e, m)))
			}
			rows = append(rows, row)
		}
	}
	return markdown(header, rows)
}

func figureTable(results []result) string {
	metrics := slices.Concat(results[0].compared, results[0].shown)
	header := []string{"workload", "system"}
	for _, m := range metrics {
		header = append(header, m.title)
	}
	header = slices.Insert(header, 3, "range")
	var rows [][]string
	for _, r := range results {
		name := r.name
		for _, e := range r.entries {
			row := []string{name, e.system.String()}
			for _, m := range metrics {
				row = append(row, figure(e, m))
			}
			rows = append(rows, slices.Insert(row, 3, extremes(e, metrics[0])))
			name = ""
		}
	}
	return markdown(header, rows)
}

func figure(e *entry, m *metric) string {
	switch {
	case e.failed:
		return "failed"
	case math.IsNaN(e.median(m)):
		return ""
	}
	return m.format(e.median(m))
}

func extremes(e *entry, m *metric) string {
	values := e.values(m)
	if len(values) < 2 {
		return ""
	}
	return m.format(values[0]) + " to " + m.format(values[len(values)-1])
}

// markdown pads a table so that it also reads well in a terminal. The first two
// columns are names and the rest figures.
func markdown(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	rule := make([]string, len(header))
	rows = slices.Concat([][]string{header, rule}, rows)
	lines := make([]string, len(rows))
	for column := range header {
		width := 3
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[column]))
		}
		rule[column] = strings.Repeat("-", width-1) + ":"
		if column < 2 {
			rule[column], width = strings.Repeat("-", width), -width
		}
		for i, row := range rows {
			lines[i] += fmt.Sprintf("| %*s ", width, row[column])
		}
	}
	return strings.Join(lines, "|\n") + "|\n\n"
}

var processorModel = regexp.MustCompile(`model name\s*: (.*)`)

// conditions says what was measured, how and where.
func (h *harness) conditions() string {
	var versions []string
	for p, found := range h.programs {
		versions = append(versions, strings.TrimSpace(p.name+" "+found.version))
	}
	for name, more := range h.Arguments {
		versions = append(versions, fmt.Sprintf("%s with `%s`", name, more))
	}
	slices.Sort(versions)
	processor := runtime.GOARCH
	description, _ := os.ReadFile("/proc/cpuinfo") // not every processor names itself there
	if match := processorModel.FindSubmatch(description); match != nil {
		processor = string(match[1])
	}
	return fmt.Sprintf("Medians of %d runs of %s, with a window of %d MiB and seed %d. A ratio above 1 is in pubsub's favour.\n"+
		"%s; %s; %d cores (%s), shared by servers and clients.",
		h.Rounds, h.Duration, h.WindowMiB, h.Seed, strings.Join(versions, ", "), runtime.Version(), runtime.NumCPU(), processor)
}
