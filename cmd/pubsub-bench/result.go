package main

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// A metric is something that a trial measures. Less is better, unless it says otherwise.
type metric struct {
	title        string
	format       func(float64) string
	moreIsBetter bool
}

var (
	rate       = &metric{title: "per second", format: formatCount, moreIsBetter: true}
	serverCPU  = &metric{title: "server CPU", format: formatNanoseconds}
	clientCPU  = &metric{title: "client CPU", format: formatNanoseconds}
	latencyP50 = &metric{title: "p50", format: formatNanoseconds}
	latencyP99 = &metric{title: "p99", format: formatNanoseconds}
	peakMemory = &metric{title: "peak memory", format: formatBytes}
)

func formatCount(v float64) string       { return scale(v, 1000, "", "k", "M") }
func formatNanoseconds(v float64) string { return scale(v, 1000, " ns", " µs", " ms", " s") }
func formatBytes(v float64) string       { return scale(v, 1024, " B", " KiB", " MiB", " GiB") }

// scale writes v to three figures, in the largest unit that fits.
func scale(v, step float64, units ...string) string {
	for ; math.Round(v) >= step && len(units) > 1; units = units[1:] {
		v /= step
	}
	decimals := 2
	for limit := 10.0; v >= limit && decimals > 0; limit *= 10 {
		decimals--
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + units[0]
}

// A sample is what one trial measured.
type sample map[*metric]float64

// An entry is one system's part in a benchmark.
type entry struct {
	system  system
	samples []sample
	failed  bool
}

// values returns the measurements of m in ascending order.
func (e *entry) values(m *metric) (values []float64) {
	for _, s := range e.samples {
		if v, ok := s[m]; ok && !e.failed {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

// median is NaN if there is no measurement.
func (e *entry) median(m *metric) float64 {
	values := e.values(m)
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// percentile returns the least of the sorted values that percent of them do not exceed.
func percentile[T any](sorted []T, percent int) T {
	return sorted[(len(sorted)*percent+99)/100-1]
}

// A result is a benchmark with its measurements.
type result struct {
	benchmark
	entries []*entry
}

// bestPeer returns the peer with the best median of m. It is nil if there is no
// peer, or if one has no figure and so might have been the best.
func (r result) bestPeer(m *metric) (best *entry) {
	for _, e := range r.entries {
		switch {
		case e.system.role != peer:
		case math.IsNaN(e.median(m)):
			return nil
		case best == nil || advantage(e, best, m) > 1:
			best = e
		}
	}
	return best
}

// advantage is how many times better a is than b.
func advantage(a, b *entry, m *metric) float64 {
	if m.moreIsBetter {
		return a.median(m) / b.median(m)
	}
	return b.median(m) / a.median(m)
}

// ratio is a subject's advantage over the best peer at m, and NaN where there is none.
func (r result) ratio(e *entry, m *metric) float64 {
	best := r.bestPeer(m)
	if best == nil || e.system.role != subject {
		return math.NaN()
	}
	return advantage(e, best, m)
}

// rank sorts by the first system's headline ratio, worst first.
func rank(results []result) {
	slices.SortStableFunc(results, func(a, b result) int {
		return cmp.Compare(a.ratio(a.entries[0], a.compared[0]), b.ratio(b.entries[0], b.compared[0]))
	})
}
