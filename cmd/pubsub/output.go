package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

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
	encoded  bytes.Buffer
}

func newPrinter(f format) *printer {
	return &printer{format: f, terminal: isTerminal(os.Stdout), out: bufio.NewWriterSize(os.Stdout, 64<<10)}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// An event is a line of JSON output.
type event struct {
	Type          string            `json:"type"`
	Pattern       string            `json:"pattern,omitempty"`
	Channel       string            `json:"channel,omitempty"`
	Count         int               `json:"count,omitempty"`
	Payload       *string           `json:"payload,omitempty"`
	PayloadBase64 []byte            `json:"payload_base64,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
}

// confirmation prints a subscribe or psubscribe event. Where standard output is
// for payloads alone, it goes to standard error.
func (p *printer) confirmation(e event) {
	name := e.Channel + e.Pattern
	switch p.format {
	case formatText:
		p.row(e.Type, name, strconv.Itoa(e.Count))
	case formatJSON:
		p.json(e)
	case formatPayload:
		notef("subscribed to %q", name)
	}
}

func (p *printer) message(m client.Message) {
	kind := "message"
	if m.Pattern != "" {
		kind = "pmessage"
	}
	switch {
	case p.format == formatText:
		p.field(kind)
		if m.Pattern != "" {
			p.field(m.Pattern)
		}
		p.field(m.Channel)
		p.line = appendEscaped(append(p.line, '\t'), m.Payload, true)
		if len(m.Headers) > 0 {
			for _, key := range slices.Sorted(maps.Keys(m.Headers)) {
				p.field(key + "=" + m.Headers[key])
			}
		}
	case p.format == formatJSON:
		e := event{Type: kind, Pattern: m.Pattern, Channel: m.Channel, Headers: m.Headers}
		if utf8.Valid(m.Payload) {
			e.Payload = new(string(m.Payload))
		} else {
			e.PayloadBase64 = m.Payload
		}
		p.json(e)
		return
	case p.terminal:
		p.line = appendEscaped(p.line, m.Payload, true)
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
	p.line = appendEscaped(p.line, []byte(text), true)
}

func (p *printer) json(e event) {
	p.encoded.Reset()
	encoder := json.NewEncoder(&p.encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e) // every event can be encoded
	// JSON itself lets DEL and the C1 controls through.
	p.line = appendEscaped(p.line, bytes.TrimSpace(p.encoded.Bytes()), false)
	p.endLine()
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
		note = append(appendEscaped(note, []byte(line), false), '\n')
	}
	_, _ = os.Stderr.Write(note)
}

// clearLine removes a progress line from a terminal.
const clearLine = "\r\x1b[K"

// appendEscaped appends text with an escape for everything that could break a
// line, command a terminal or reorder what it shows. Doubling backslashes makes
// that reversible; text that has escapes of its own does without. For valid
// UTF-8, the escapes are JSON's.
func appendEscaped(dst, text []byte, doubleBackslashes bool) []byte {
	for {
		plain := 0
		for plain < len(text) && text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '\\' {
			plain++
		}
		dst, text = append(dst, text[:plain]...), text[plain:]
		if len(text) == 0 {
			return dst
		}

		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\\' && doubleBackslashes:
			dst = append(dst, `\\`...)
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
}
