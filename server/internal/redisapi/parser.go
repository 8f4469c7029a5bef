package redisapi

import (
	"bytes"
	"math"
	"slices"
)

const (
	// Redis's own limits, past which a client is not speaking its protocol.
	maxBulkBytes = 512 << 20
	maxLineBytes = 64 << 10
	// Before AUTH they are just enough for HELLO.
	maxStrangerArgs  = 10
	maxStrangerBytes = 16 << 10

	// maxLengthBytes is the longest line that can hold a length.
	maxLengthBytes = len("*-9223372036854775808\r\n")
	// maxKeptArgs is the most arguments that an idle parser keeps room for.
	maxKeptArgs = 64
)

// A parser splits a stream into commands. It copies nothing, allocates nothing on
// the word of a length, and takes linear time however the stream is cut up.
type parser struct {
	// A command past maxBytes or maxArgs is skipped, and the next one is read.
	maxBytes, maxArgs int
	// stranger applies the limits of a client that has not authenticated.
	stranger bool

	// The command under way.
	scanned  int    // bytes of it that have been understood
	missing  int    // arguments that are still to come
	spans    []span // of those that have come
	skipping int    // bytes that are still to come of an argument that is not kept
	excess   excess

	args [][]byte
}

// A span is where an argument lies, from the start of its command.
type span struct{ start, end int }

// An excess is what put a command over a limit.
type excess struct {
	args     int // how many it has
	argBytes int // the size of the argument that did not fit
}

// A request is one command. Its arguments point into the input, and the list of
// them is reused for the next request.
type request struct {
	args   [][]byte // none if the command was empty, or skipped
	excess excess
	inline bool
}

func errProtocol(problem string) replyError { return errorf("Protocol error: %s", problem) }

// parse reads the command at the start of input, and returns the input to keep. If
// the command is not complete, call it again with that and more. An error is final.
func (p *parser) parse(input []byte, r *request) (rest []byte, complete bool, err error) {
	if p.missing == 0 {
		if len(input) == 0 {
			return input, false, nil
		}
		if input[0] != '*' {
			return p.parseInline(input, r)
		}
		if err := p.parseCount(input); err != nil || p.scanned == 0 {
			return input, false, err
		}
	}
	err = p.parseArgs(input)
	skipped := p.excess != excess{}
	if err != nil || p.missing > 0 {
		if skipped {
			input, p.scanned = input[p.scanned:], 0
		}
		return input, false, err
	}

	p.args = p.args[:0]
	if !skipped {
		for _, s := range p.spans {
			p.args = append(p.args, input[s.start:s.end:s.end])
		}
	}
	*r = request{args: p.args, excess: p.excess}
	rest = input[p.scanned:]
	p.scanned, p.spans, p.excess = 0, p.spans[:0], excess{}
	return rest, true, nil
}

func (p *parser) parseCount(input []byte) error {
	count, size, ok := parseLength(input)
	switch {
	case !ok || count > math.MaxInt32:
		return errProtocol("invalid multibulk length")
	case p.stranger && count > maxStrangerArgs:
		return errProtocol("unauthenticated multibulk length")
	case count > int64(p.maxArgs):
		p.excess.args = int(count)
	}
	p.scanned, p.missing = size, int(max(count, 0))
	return nil
}

// parseArgs advances over as many arguments as input holds.
func (p *parser) parseArgs(input []byte) error {
	for p.missing > 0 && p.scanned < len(input) {
		rest := input[p.scanned:]
		if p.skipping > 0 {
			n := min(p.skipping, len(rest))
			p.scanned += n
			if p.skipping -= n; p.skipping == 0 {
				p.missing--
			}
			continue
		}
		if rest[0] != '$' {
			return errProtocol("expected '$', got '" + string(rest[:1]) + "'")
		}
		length, size, ok := parseLength(rest)
		switch {
		case !ok || length < 0 || length > maxBulkBytes:
			return errProtocol("invalid bulk length")
		case p.stranger && length > maxStrangerBytes:
			return errProtocol("unauthenticated bulk length")
		case size == 0:
			return nil
		}
		// Like Redis, take the two bytes after an argument for CRLF unseen.
		start := p.scanned + size
		end := start + int(length)
		if p.excess == (excess{}) && end+2 > p.maxBytes {
			p.excess.argBytes = max(int(length), 1)
		}
		switch {
		case p.excess != excess{}:
			p.scanned, p.skipping = start, int(length)+2
		case end+2 > len(input):
			return nil
		default:
			p.spans = append(p.spans, span{start, end})
			p.scanned = end + 2
			p.missing--
		}
	}
	return nil
}

// parseLength reads a line such as "$12\r\n". The size is zero if it is incomplete.
func parseLength(input []byte) (length int64, size int, ok bool) {
	end := slices.Index(clip(input, maxLengthBytes-1), '\r')
	if end < 0 || end+1 == len(input) {
		return 0, 0, len(input) < maxLengthBytes
	}
	length, ok = parseInteger(input[1:end])
	return length, end + 2, ok
}

// parseInteger reads a number as Redis does: no plus sign, and no leading zero.
func parseInteger(text []byte) (n int64, ok bool) {
	digits := bytes.TrimPrefix(text, []byte("-"))
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = 10*n + int64(digit-'0')
	}
	if len(digits) < len(text) {
		return -n, n > 0
	}
	return n, n >= 0
}

// shrink lets go of the input, and of the room that a long command took.
func (p *parser) shrink() {
	if clear(p.args[:cap(p.args)]); cap(p.args) > maxKeptArgs {
		p.args = nil
	}
	if len(p.spans) == 0 && cap(p.spans) > maxKeptArgs {
		p.spans = nil
	}
}
