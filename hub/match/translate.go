package match

import (
	"strings"
	"unicode/utf8"
)

// This file translates Redis's dialect into that of gobwas/glob. Redis matches
// bytes and the library matches runes, so each byte of a pattern or a channel
// is widened to the rune of the same value.

// widen returns s with each byte replaced by the rune of the same value.
func widen(s string) string {
	for i := range len(s) {
		if s[i] < utf8.RuneSelf {
			continue
		}
		var wide strings.Builder
		wide.Grow(2*len(s) - i)
		wide.WriteString(s[:i])
		for _, b := range []byte(s[i:]) {
			wide.WriteRune(rune(b))
		}
		return wide.String()
	}
	return s
}

// cutLiteral splits pattern at its first wildcard or class, and unescapes the
// text before it.
func cutLiteral(pattern string) (literal, rest string) {
	var unescaped []byte
	start, end := 0, 0
	for ; end < len(pattern) && strings.IndexByte("*?[", pattern[end]) < 0; end++ {
		if pattern[end] == '\\' && end+1 < len(pattern) {
			unescaped = append(unescaped, pattern[start:end]...)
			end++
			start = end
		}
	}
	return string(unescaped) + pattern[start:end], pattern[end:]
}

// appendLiteral appends a glob that matches only literal.
func appendLiteral(dst []byte, literal string) []byte {
	for i := range len(literal) {
		dst = appendEscaped(dst, literal[i])
	}
	return dst
}

func appendEscaped(dst []byte, b byte) []byte {
	return utf8.AppendRune(append(dst, '\\'), rune(b))
}

// A class tells for each byte whether it is a member.
type class [256]bool

// cutClass reads a class from just after its opening bracket, with Redis's
// quirks: a bracket closes even an empty class but may end a range, and the
// ends of a range compare as signed bytes, in either order.
func cutClass(pattern string) (members class, rest string) {
	rest, negated := strings.CutPrefix(pattern, "^")
	for rest != "" && rest[0] != ']' {
		switch {
		case len(rest) >= 2 && rest[0] == '\\':
			members[rest[1]] = true
			rest = rest[2:]
		case len(rest) >= 3 && rest[1] == '-':
			from, to := int(int8(rest[0])), int(int8(rest[2]))
			for b := min(from, to); b <= max(from, to); b++ {
				members[byte(b)] = true
			}
			rest = rest[3:]
		default:
			members[rest[0]] = true
			rest = rest[1:]
		}
	}
	if negated {
		for b := range members {
			members[b] = !members[b]
		}
	}
	return members, strings.TrimPrefix(rest, "]")
}

// appendClass lists the members or the non-members, whichever are fewer, since
// the library keeps a map entry for each.
func appendClass(dst []byte, members *class) []byte {
	count := 0
	for _, member := range members {
		if member {
			count++
		}
	}
	listMembers := count <= len(members)/2

	dst = append(dst, '[')
	if !listMembers {
		dst = append(dst, '!')
	}
	// No widened channel holds U+0100. It keeps the list from being empty, and
	// its first entry from being read as the start of a range.
	dst = append(dst, "\u0100"...)
	for b, member := range members {
		if member == listMembers {
			dst = appendEscaped(dst, byte(b))
		}
	}
	return append(dst, ']')
}
