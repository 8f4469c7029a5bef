package main

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// An escaping says which of the printable characters get a backslash.
type escaping int

const (
	asProse escaping = iota // none: for text that has escapes of its own
	asField                 // backslashes, which makes it reversible
	asJSON                  // backslashes and quotes
)

// plain marks the bytes that no escaping changes (BenchmarkJSONOutput).
var plain = func() (table [256]bool) {
	for b := ' '; b <= '~'; b++ {
		table[b] = b != '\\' && b != '"'
	}
	return table
}()

// appendEscaped appends text with an escape for everything that could break a
// line, command a terminal or reorder what it shows. For valid UTF-8, the escapes
// are JSON's.
func appendEscaped(dst, text []byte, how escaping) []byte {
	for {
		end := 0
		for end < len(text) && plain[text[end]] {
			end++
		}
		dst, text = append(dst, text[:end]...), text[end:]
		if len(text) == 0 {
			return dst
		}

		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\\' && how != asProse, r == '"' && how == asJSON:
			dst = append(dst, '\\', text[0])
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case r == utf8.RuneError && size == 1 && how == asJSON:
			dst = append(dst, `\ufffd`...)
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case unicode.IsControl(r), r == '\u2028', r == '\u2029', unicode.Is(unicode.Bidi_Control, r):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
}
