package main

import (
	"encoding/json"
	"os"
	"strings"
	"text/tabwriter"
)

// tableFlags are embedded in every command that prints a table. PUBSUB_OUTPUT is
// for messages, and may name a format that tables lack.
type tableFlags struct {
	Output format `short:"o" env:"-" enum:"text,json" default:"text" help:"How to print each row, one to a line: ${enum}."`
}

// printTable prints a line for each item, which describe gives both as a JSON object
// and as fields. A terminal gets the fields aligned, under heading.
func printTable[T any](f format, heading string, items []T, describe func(T) (object any, fields []string)) error {
	p := newPrinter(f)
	aligned := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if p.terminal && f == formatText {
		p.out.Reset(aligned)
		p.row(strings.Split(heading, "\t")...)
	}
	for _, item := range items {
		object, fields := describe(item)
		if f == formatText {
			p.row(fields...)
			continue
		}
		encoded, err := json.Marshal(object)
		if err != nil {
			return err
		}
		// JSON itself lets DEL and the C1 controls through.
		p.line = appendEscaped(p.line, encoded, asProse)
		p.endLine()
	}
	if err := p.flush(); err != nil {
		return err
	}
	return aligned.Flush()
}
