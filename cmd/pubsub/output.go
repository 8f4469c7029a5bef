package main

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/term"

	"github.com/pubsub/pubsub/client"
)

// A format is a way to print events.
type format string

const (
	formatText    format = "text"
	formatJSON    format = "json"
	formatPayload format = "payload"
)

// outputFlags are embedded in every command that prints messages.
type outputFlags struct {
	Output format `short:"o" enum:"text,json,payload" default:"text" help:"How to print each event, one to a line: ${enum}."`
	Count  uint   `short:"n" placeholder:"N" help:"Exit after N messages; 0 means never."`
}

// A printer writes lines to standard output. Nothing is sure to be written, and
// no error is reported, until flush.
type printer struct {
	format   format
	terminal bool
	out      *bufio.Writer
	line     []byte
}

func newPrinter(f format) *printer {
	return &printer{format: f, terminal: isTerminal(os.Stdout), out: bufio.NewWriterSize(os.Stdout, 64<<10)}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// confirmation prints a subscribe or psubscribe event. Where standard output is
// for payloads alone, it goes to standard error.
func (p *printer) confirmation(topic client.Topic, count int) {
	kind, key := "subscribe", "channel"
	if topic.IsPattern() {
		kind, key = "psubscribe", "pattern"
	}
	switch p.format {
	case formatText:
		p.row(kind, topic.Name(), strconv.Itoa(count))
	case formatJSON:
		p.line = fmt.Appendf(p.line, `{"type":%q,%q:%s,"count":%d}`, kind, key, appendQuoted(nil, topic.Name()), count)
		p.endLine()
	case formatPayload:
		notef("subscribed to %q", topic.Name())
	}
}

func kindOf(m *client.Message) string {
	switch {
	case m.Sequence != 0:
		return "delivery"
	case m.Pattern != "":
		return "pmessage"
	}
	return "message"
}

func (p *printer) message(m *client.Message) {
	switch {
	case p.format == formatText:
		p.field(kindOf(m))
		if m.Sequence != 0 {
			p.line = strconv.AppendUint(append(p.line, '\t'), m.Sequence, 10)
			p.line = strconv.AppendInt(append(p.line, '\t'), int64(m.Attempt), 10)
		}
		if m.Pattern != "" {
			p.field(m.Pattern)
		}
		p.field(m.Channel)
		p.line = appendEscaped(append(p.line, '\t'), m.Payload, asField)
		if len(m.Headers) > 0 {
			for _, key := range slices.Sorted(maps.Keys(m.Headers)) {
				p.field(key + "=" + m.Headers[key])
			}
		}
	case p.format == formatJSON:
		p.line = appendJSON(p.line, m)
	case p.terminal:
		p.line = appendEscaped(p.line, m.Payload, asField)
	default:
		p.line = append(p.line, m.Payload...)
	}
	p.endLine()
}

// row prints a line of escaped fields with tabs between them. The first field
// must not be empty.
func (p *printer) row(fields ...string) {
	for _, field := range fields {
		p.field(field)
	}
	p.endLine()
}

func (p *printer) field(text string) {
	if len(p.line) > 0 {
		p.line = append(p.line, '\t')
	}
	p.line = appendEscaped(p.line, []byte(text), asField)
}

func (p *printer) endLine() {
	p.line = append(p.line, '\n')
	_, _ = p.out.Write(p.line) // the writer keeps its first error for flush
	p.line = p.line[:0]
}

func (p *printer) flush() error { return p.out.Flush() }

// printRow prints a command's one-line answer.
func printRow(fields ...string) error {
	p := newPrinter(formatText)
	p.row(fields...)
	return p.flush()
}

// notef prints a remark or an error on standard error. It may quote a server,
// so it is escaped too.
func notef(format string, args ...any) {
	var note []byte
	if isTerminal(os.Stderr) {
		note = append(note, clearLine...)
	}
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		note = append(note, "pubsub: "...)
		note = append(appendEscaped(note, []byte(line), asProse), '\n')
	}
	_, _ = os.Stderr.Write(note)
}

// clearLine removes a progress line from a terminal.
const clearLine = "\r\x1b[K"
