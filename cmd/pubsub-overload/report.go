//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// A size is a number of bytes.
type size int64

func (s size) String() string { return fmt.Sprintf("%.0f MiB", float64(s)/mib) }

// A span is a duration that prints briefly.
type span time.Duration

func (s span) String() string { return time.Duration(s).Round(time.Millisecond).String() }

func since(start time.Time) span { return span(time.Since(start)) }

// A report is a Markdown table that grows as the scenarios run.
type report struct {
	*options
	out          io.Writer
	scenario     string
	rows, misses int
}

func (r *report) row(what, measured, bound string, met bool) {
	verdict := "ok"
	if r.rows++; !met {
		verdict = "**MISS**"
		r.misses++
	}
	fmt.Fprintf(r.out, "| %s | %s | %s | %s | %s |\n", r.scenario, what, measured, bound, verdict)
}

func atMost[T cmp.Ordered](r *report, what string, measured, bound T) {
	r.row(what, fmt.Sprint(measured), fmt.Sprint("≤ ", bound), measured <= bound)
}

func atLeast[T cmp.Ordered](r *report, what string, measured, bound T) {
	r.row(what, fmt.Sprint(measured), fmt.Sprint("≥ ", bound), measured >= bound)
}
