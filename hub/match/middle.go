package match

import "github.com/gobwas/glob"

// maxGlobBytes is the longest translation that is compiled. The library keeps a map entry
// for each member of a class, so 64 wide classes, in 320 bytes, would take 170 KiB.
const maxGlobBytes = 1024

// A middle is a pattern from its first wildcard or class to its last.
type middle struct {
	glob       *glob.Pattern // nil past maxGlobBytes
	pieces     []piece       // the same, cut at its stars
	needs      byteSet       // its literal bytes
	size       int           // of its source
	shortest   int           // the least that it matches
	backtracks bool          // after a star comes a class, a question mark or a second literal
}

// onlyEmpty is the middle of every pattern that has no wildcard.
var onlyEmpty = &middle{glob: glob.MustCompile(""), pieces: make([]piece, 1)}

// globWork estimates the most steps that the glob takes on so many bytes. It finds one
// literal quickly, but tries anything else at each place that a star can reach: see
// BenchmarkThirtyStarsNearlyMatching.
func (m *middle) globWork(length int) int {
	if m.backtracks {
		return m.size * length
	}
	return m.size + length/8
}

// A draft is a middle that is being read.
type draft struct {
	translated []byte // for the glob library
	closed     []piece
	open       piece
	needs      byteSet
	starred    bool
	backtracks bool
}

func (d *draft) addLiteral(literal string) {
	d.backtracks = d.backtracks || literal != "" && len(d.closed) > 1
	d.translated = appendLiteral(d.translated, literal)
	d.open.addLiteral(literal)
	d.needs |= bytesOf(literal)
}

// addWildcard reads the wildcard or class that pattern starts with.
func (d *draft) addWildcard(pattern string) (rest string) {
	d.backtracks = d.backtracks || d.starred && pattern[0] != '*'
	switch pattern[0] {
	case '[':
		members, rest := cutClass(pattern[1:])
		d.translated = appendClass(d.translated, &members)
		d.open.addClass(&members)
		return rest
	case '?':
		d.open.length++
	case '*':
		if d.starred && d.open.length == 0 {
			return pattern[1:] // it adds nothing to the star before it
		}
		d.closed, d.open, d.starred = append(d.closed, d.open), piece{}, true
	}
	d.translated = append(d.translated, pattern[0])
	return pattern[1:]
}

// finish returns nil for a lone star.
func (d *draft) finish(size int) (*middle, error) {
	switch string(d.translated) {
	case "":
		return onlyEmpty, nil
	case "*":
		return nil, nil
	}
	m := &middle{pieces: append(d.closed, d.open), needs: d.needs, size: size, backtracks: d.backtracks}
	for _, p := range m.pieces {
		m.shortest += p.length
	}
	var err error
	if len(d.translated) <= maxGlobBytes {
		m.glob, err = glob.Compile(string(d.translated))
	}
	return m, err
}
