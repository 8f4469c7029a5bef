package match

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
)

// This file matches without backtracking. The stars cut a pattern into pieces of fixed
// length. The first and last have their places, and each other one may as well take the
// first place where it fits. A table of the channel tests many places at once.

// A piece is the part of a pattern between two stars, or a star and an end.
type piece struct {
	length int
	bans   []ban
}

// A ban is a run of byte values that a piece does not accept at one offset: those above
// after, up to last. It wraps round from 255 to 0 unless after is less than last.
type ban struct {
	offset      int32
	after, last byte
	wraps       int8 // all ones if so
}

func (p *piece) ban(after, last byte) {
	b := ban{offset: int32(p.length), after: after, last: last}
	if after >= last {
		b.wraps = -1
	}
	p.bans = append(p.bans, b)
}

func (p *piece) addLiteral(literal string) {
	for i := range len(literal) {
		p.ban(literal[i], literal[i]-1)
		p.length++
	}
}

func (p *piece) addClass(members *class) {
	if *members == (class{}) {
		p.ban(0, 0)
	}
	for b, member := range members {
		if !member {
			continue
		}
		last := byte(b)
		for !members[last+1] {
			last++
		}
		if last != byte(b) {
			p.ban(byte(b), last)
		}
	}
	p.length++
}

// positions has a row for each byte value, with a bit for each byte of a channel: set if
// that byte is no greater. So two rows differ where the channel has a value between them.
type positions struct {
	rows   []byte
	stride int
}

// window is how many places one word tests, wherever in a byte it starts.
const window = 64 - 7

var sparePositions = sync.Pool{New: func() any { return new(positions) }}

func positionsOf(channel string) *positions {
	p := sparePositions.Get().(*positions)
	p.stride = 8 * (len(channel)/64 + 1)
	size := 256*p.stride + 8 // a word may start in the last byte of a row
	p.rows = slices.Grow(p.rows[:0], size)[:size]
	clear(p.rows)
	for i := range len(channel) {
		p.rows[int(channel[i])*p.stride+i/8] |= 1 << (i % 8)
	}
	for column := 0; column < p.stride; column += 8 {
		var lower uint64
		for at := column; at < 256*p.stride; at += p.stride {
			lower |= p.word(at)
			binary.LittleEndian.PutUint64(p.rows[at:], lower)
		}
	}
	return p
}

func (p *positions) word(at int) uint64 { return binary.LittleEndian.Uint64(p.rows[at : at+8]) }

// scan reports whether pieces match from start to end. The caller has checked that
// their lengths allow it.
func (p *positions) scan(pieces []piece, start, end int) bool {
	head, tail := &pieces[0], &pieces[len(pieces)-1]
	if p.fits(head, start, 1) == 0 {
		return false
	}
	if head == tail {
		return true
	}
	start, end = start+head.length, end-tail.length
	for i := 1; i < len(pieces)-1; i++ {
		if start = p.find(&pieces[i], start, end); start < 0 {
			return false
		}
		start += pieces[i].length
	}
	return p.fits(tail, end, 1) != 0
}

// find returns the first place where a piece fits between start and end, or -1.
func (p *positions) find(piece *piece, start, end int) int {
	for last := end - piece.length; start <= last; start += window {
		if places := p.fits(piece, start, 1<<min(window, last-start+1)-1); places != 0 {
			return start + bits.TrailingZeros64(places)
		}
	}
	return -1
}

// fits keeps those of the places where a piece fits. Bit i stands for start+i.
func (p *positions) fits(piece *piece, start int, places uint64) uint64 {
	for _, b := range piece.bans {
		at := start + int(b.offset)
		banned := p.word(int(b.after)*p.stride+at>>3) ^ p.word(int(b.last)*p.stride+at>>3) ^ uint64(b.wraps)
		if places &^= banned >> (at & 7); places == 0 {
			break
		}
	}
	return places
}
