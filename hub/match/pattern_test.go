package match_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pubsub/pubsub/hub/match"
)

func compile(tb testing.TB, pattern string) *match.Pattern {
	tb.Helper()
	p, err := match.Compile(pattern)
	if err != nil {
		tb.Fatalf("Compile(%q): %v", pattern, err)
	}
	return p
}

// An answer is what Redis 8.8 did with a pattern and a channel.
type answer struct {
	Pattern, Channel string
	Match            bool
}

func redisAnswers(tb testing.TB) []answer {
	tb.Helper()
	data, err := os.ReadFile("testdata/redis-globs.jsonl")
	if err != nil {
		tb.Fatal(err)
	}
	var answers []answer
	for line := range bytes.Lines(data) {
		var a answer
		if err := json.Unmarshal(line, &a); err != nil {
			tb.Fatal(err)
		}
		answers = append(answers, a)
	}
	if len(answers) == 0 {
		tb.Fatal("no recorded answers")
	}
	return answers
}

// matchInCrowd matches by way of an index in which the channel meets other patterns first.
func matchInCrowd(tb testing.TB, p *match.Pattern, channel string) bool {
	tb.Helper()
	var index match.Index[bool]
	for _, other := range crowd {
		if err := index.Add(other, false, 0); err != nil {
			tb.Fatal(err)
		}
	}
	if err := index.Add(p, true, 0); err != nil {
		tb.Fatal(err)
	}
	return slices.Contains(index.Match(channel, nil), true)
}

var crowd = func() (patterns []*match.Pattern) {
	for _, member := range []string{"x", "y"} {
		p, _ := match.Compile("*[" + strings.Repeat(member, 1000) + "]*")
		patterns = append(patterns, p)
	}
	return patterns
}()

func TestPatternsMatchAsInRedis(t *testing.T) {
	for _, a := range redisAnswers(t) {
		p := compile(t, a.Pattern)
		if alone, crowded := p.Match(a.Channel), matchInCrowd(t, p, a.Channel); alone != a.Match || crowded != a.Match {
			t.Errorf("%q against %q = %t, and %t in a crowd; Redis says %t", a.Pattern, a.Channel, alone, crowded, a.Match)
		}
	}
}

func TestLongChannelsMatchAsTheReferenceDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet, rounds = "aaaaab\x00\x7f\x80\xff", 3000
	matches := 0
	for range rounds {
		channel := make([]byte, random.IntN(300))
		for i := range channel {
			channel[i] = alphabet[random.IntN(len(alphabet))]
		}
		// The pattern is made from the channel, so that it matches or nearly does.
		var pattern []byte
		for i := 0; i < len(channel); i++ {
			switch b := string(channel[i : i+1]); random.IntN(12) {
			case 0, 1:
				pattern, i = append(pattern, '*'), i+random.IntN(130)-1
			case 2:
				pattern = append(pattern, []string{"?", "[^b]", "[a-\xff]", "[\x00b\xff" + b + "]", "[^" + b + "]"}[random.IntN(5)]...)
			default:
				pattern = append(pattern, b...)
			}
		}
		if checkAgainstReference(t, string(pattern), string(channel)) {
			matches++
		}
	}
	if matches < rounds/4 || matches > rounds*3/4 {
		t.Errorf("%d of %d match, which tests one answer too little", matches, rounds)
	}
}

func TestPrefixIsTheUnescapedTextBeforeTheFirstWildcard(t *testing.T) {
	for pattern, want := range map[string]string{
		"news":     "news",
		"news.*":   "news.",
		"*.art":    "",
		"a?b*":     "a",
		"a[bc]":    "a",
		`a\*b\\*c`: `a*b\`,
		`a\`:       `a\`,
		"新闻.*":     "新闻.",
	} {
		if p := compile(t, pattern); p.Prefix() != want || p.String() != pattern {
			t.Errorf("%q: Prefix = %q, want %q; String = %q", pattern, p.Prefix(), want, p)
		}
	}
}

func TestTooManyWildcardsAreRefusedByName(t *testing.T) {
	for _, wildcard := range []string{"*", "?", "[ab]", "a*"} {
		atLimit := strings.Repeat(wildcard, match.MaxWildcards)
		compile(t, atLimit+`\*\?\[`)
		_, err := match.Compile(atLimit + wildcard)
		if !errors.Is(err, match.ErrTooComplex) || !strings.Contains(err.Error(), "64") {
			t.Errorf("65 of %q: %v, want ErrTooComplex and the limit", wildcard, err)
		}
	}
}

// thirtyStars would take a backtracking matcher longer than any test may run.
var thirtyStars, nearMiss = strings.Repeat("*a", 28) + "*b*", strings.Repeat("a", 1024)

func TestManyStarsDoNotBacktrackExponentially(t *testing.T) {
	p := compile(t, thirtyStars)
	if p.Match(nearMiss) || !p.Match(nearMiss+"b") {
		t.Error("want a match only once the channel has its b")
	}
}

// referenceMatch follows the syntax directly, with no translation: it tracks
// every length of the channel that the pattern so far can match.
func referenceMatch(pattern, channel string) bool {
	reached := make([]bool, len(channel)+1)
	reached[0] = true
	for pattern != "" {
		if pattern[0] == '*' {
			for i := range len(channel) {
				reached[i+1] = reached[i+1] || reached[i]
			}
			pattern = pattern[1:]
			continue
		}
		for i := len(channel) - 1; i >= 0; i-- {
			ok, _ := referenceStep(pattern, channel[i])
			reached[i+1] = reached[i] && ok
		}
		reached[0] = false
		_, width := referenceStep(pattern, 0)
		pattern = pattern[width:]
	}
	return reached[len(channel)]
}

// referenceStep matches b against the first element of p, and gives its width.
func referenceStep(p string, b byte) (ok bool, width int) {
	switch {
	case p[0] == '?':
		return true, 1
	case p[0] == '\\' && len(p) > 1:
		return p[1] == b, 2
	case p[0] != '[':
		return p[0] == b, 1
	}
	i, negated := 1, strings.HasPrefix(p, "[^")
	if negated {
		i++
	}
	for ; i < len(p) && p[i] != ']'; i++ {
		if p[i] == '\\' && i+1 < len(p) {
			i++
		} else if i+2 < len(p) && p[i+1] == '-' {
			from, to, signed := int8(p[i]), int8(p[i+2]), int8(b)
			ok = ok || from <= signed && signed <= to || to <= signed && signed <= from
			i += 2
		}
		ok = ok || p[i] == b
	}
	return ok != negated, min(i+1, len(p))
}

func FuzzPatternsMatchAsTheReferenceDoes(f *testing.F) {
	for _, a := range redisAnswers(f)[:100] {
		f.Add(a.Pattern, a.Channel)
	}
	f.Add("?{a,b}[!-~]\x00[\x80-\x7f]***?", "\xff{a,b}!\x00\x00\xc4\x80")
	f.Fuzz(func(t *testing.T, pattern, channel string) { checkAgainstReference(t, pattern, channel) })
}

func checkAgainstReference(t *testing.T, pattern, channel string) (matches bool) {
	t.Helper()
	p, err := match.Compile(pattern)
	if errors.Is(err, match.ErrTooComplex) && len(pattern) > match.MaxWildcards {
		return false
	}
	if err != nil {
		t.Fatal(err)
	}
	want := referenceMatch(pattern, channel)
	if alone, crowded := p.Match(channel), matchInCrowd(t, p, channel); alone != want || crowded != want {
		t.Errorf("%q against %q = %t, and %t in a crowd; want %t", pattern, channel, alone, crowded, want)
	}
	return want
}
