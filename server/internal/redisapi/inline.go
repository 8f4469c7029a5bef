package redisapi

import (
	"bytes"
	"encoding/hex"
	"strings"
)

// parseInline reads a command as someone would type it: a line of words.
func (p *parser) parseInline(input []byte, r *request) (rest []byte, complete bool, err error) {
	limit := maxLineBytes
	if p.stranger {
		limit = maxStrangerBytes
	}
	end := bytes.IndexByte(clip(input, limit+1)[p.scanned:], '\n')
	if end < 0 {
		if p.scanned = len(input); p.scanned > limit {
			return input, false, errProtocol("too big inline request")
		}
		return input, false, nil
	}
	end, p.scanned = end+p.scanned, 0

	p.args = p.args[:0]
	for line := input[:end]; ; {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 {
			break
		}
		word, after, ok := cutWord(line)
		if !ok {
			return input, false, errProtocol("unbalanced quotes in request")
		}
		p.args, line = append(p.args, word), after
	}
	*r = request{args: p.args, inline: true}
	if len(p.args) > p.maxArgs {
		*r = request{excess: excess{args: len(p.args)}}
	}
	return input[end+1:], true, nil
}

const spaces = " \t\r\n\v\f"

// cutWord splits off the first word, which it unquotes in place. A quote may open
// anywhere in a word, but must close at its end.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	i := bytes.IndexAny(line, " \t\r\"'")
	if i < 0 {
		return line, nil, true
	}
	word, quote := line[:i], line[i]
	if quote != '"' && quote != '\'' {
		return word, line[i:], true
	}
	for rest = line[i+1:]; len(rest) > 0; {
		if rest[0] == quote {
			return word, rest[1:], len(rest) == 1 || strings.IndexByte(spaces, rest[1]) >= 0
		}
		value, size := unescape(rest, quote)
		word, rest = append(word, value), rest[size:]
	}
	return nil, nil, false
}

// unescape returns the byte that quoted text starts with, and the size of its spelling.
func unescape(text []byte, quote byte) (value byte, size int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != '\'' {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}

// isHTTP recognises the first line of an HTTP request, or a part of one that Redis
// does. A web page can have a browser send one, with commands in its body.
func (r *request) isHTTP(first bool) bool {
	return is(r.args[0], "post") || is(r.args[0], "host:") ||
		first && r.inline && len(r.args) == 3 && bytes.HasPrefix(r.args[2], []byte("HTTP/"))
}

// is compares an argument, in any case, with a word in lower-case ASCII.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, letter := range arg {
		if lower(letter) != word[i] {
			return false
		}
	}
	return true
}

func lower(letter byte) byte {
	if 'A' <= letter && letter <= 'Z' {
		return letter + 'a' - 'A'
	}
	return letter
}
