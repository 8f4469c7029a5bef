package auth

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// grants are the names to which a user has one right. The zero value has none.
type grants struct {
	literals map[string]struct{}
	// prefixes is sorted and none starts with another, so only the last one
	// that sorts no later than a name can be a prefix of that name.
	prefixes []string
}

// newGrants takes texts that have passed checkGrant.
func newGrants(texts []string) grants {
	g := grants{literals: make(map[string]struct{})}
	var prefixes []string
	for _, text := range texts {
		if prefix, ok := strings.CutSuffix(text, "*"); ok {
			prefixes = append(prefixes, prefix)
		} else {
			g.literals[text] = struct{}{}
		}
	}
	slices.Sort(prefixes)
	for _, prefix := range prefixes {
		if !g.coverAllUnder(prefix) {
			g.prefixes = append(g.prefixes, prefix)
		}
	}
	return g
}

func (g *grants) cover(name string) bool {
	if g.coverAllUnder(name) {
		return true
	}
	_, ok := g.literals[name]
	return ok
}

// coverAllUnder reports whether every name that starts with prefix is granted.
func (g *grants) coverAllUnder(prefix string) bool {
	// Unlike slices.BinarySearch, this compares nothing to find a lone candidate
	// (BenchmarkMay).
	candidates := g.prefixes
	for len(candidates) > 1 {
		if middle := len(candidates) / 2; candidates[middle] <= prefix {
			candidates = candidates[middle:]
		} else {
			candidates = candidates[:middle]
		}
	}
	return len(candidates) == 1 && strings.HasPrefix(prefix, candidates[0])
}

// otherGlob finds the wildcards of Redis, a shell's alternatives, and the final
// wildcards of NATS and MQTT. Taken literally, they would not grant what their
// author meant. Braces without a comma are a Redis hash tag.
var otherGlob = regexp.MustCompile(`(?s)\*.|[?\[\\]|\{.*,.*\}|(^|\.)>$|(^|/)[#+]$`)

func checkGrant(text string) error {
	switch {
	case text == "":
		return errors.New(`a grant is empty; write "*" to grant every name`)
	case text != strings.TrimSpace(text):
		return errors.New("a grant starts or ends with white space")
	case otherGlob.MatchString(text):
		return errors.New("a grant is a literal name, or a prefix and one final *; no other wildcard or escape is allowed")
	}
	return nil
}
