package match

// globAllowance is how much globbing one channel gets, as [middle.globWork] counts it.
// It covers a few ordinary patterns, for which a scan would not repay its table.
const globAllowance = 512

// A subject is a channel that is being tried against patterns, with what they can
// share. It must be released.
type subject struct {
	channel   string
	bytes     byteSet // zero until it is needed
	globbed   int
	positions *positions // nil until the first scan
}

// has reports whether the channel may hold all of the bytes.
func (s *subject) has(bytes byteSet) bool {
	if s.bytes == 0 && bytes != 0 {
		s.bytes = bytesOf(s.channel)
	}
	return s.bytes.holds(bytes)
}

// matches reports whether m matches the channel from start to end. A glob backtracks,
// so past its allowance a scan gives the same answer in bounded time: see
// BenchmarkIndexMatchCrowd.
func (s *subject) matches(m *middle, start, end int) bool {
	length := end - start
	if length < m.shortest || length > m.shortest && len(m.pieces) == 1 {
		return false
	}
	if s.positions == nil {
		if s.globbed += m.globWork(length); s.globbed <= globAllowance && m.glob != nil {
			return m.glob.Match(widen(s.channel[start:end]))
		}
		s.positions = positionsOf(s.channel)
	}
	return s.positions.scan(m.pieces, start, end)
}

func (s *subject) release() {
	if s.positions != nil {
		sparePositions.Put(s.positions)
	}
}

// A byteSet has a bit for each byte of a text, and some bytes share one.
type byteSet uint64

func bytesOf(text string) (set byteSet) {
	for i := range len(text) {
		// Lower-case letters keep clear of digits and punctuation.
		set |= 1 << ((text[i] ^ text[i]>>1&32) % 64)
	}
	return set
}

func (s byteSet) holds(other byteSet) bool { return other&^s == 0 }
