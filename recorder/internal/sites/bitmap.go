package sites

import "math/bits"

// A span is the positions from start up to, but not including, end.
type span struct{ start, end int }

func (s span) holds(position int) bool { return s.start <= position && position < s.end }

func (s span) overlaps(other span) bool { return s.start < other.end && other.start < s.end }

// pageLen is the number of positions in one page of a bitmap.
const pageLen = 8 << 10

// A bitmap is a set of positions. Most of a large one stays empty, so its pages
// are allocated when they get their first member.
type bitmap []*[pageLen / 64]uint64

// newBitmap returns an empty set for the positions from 0 to last.
func newBitmap(last int) bitmap { return make(bitmap, last/pageLen+1) }

// word returns the 64 bits among which position is.
func (b bitmap) word(position int) uint64 {
	if page := b[uint(position)/pageLen]; page != nil {
		return page[uint(position)%pageLen/64]
	}
	return 0
}

func (b bitmap) writableWord(position int) *uint64 {
	page := &b[uint(position)/pageLen]
	if *page == nil {
		*page = new([pageLen / 64]uint64)
	}
	return &(*page)[uint(position)%pageLen/64]
}

func (b bitmap) has(position int) bool { return b.word(position)>>(position&63)&1 != 0 }
func (b bitmap) add(position int)      { *b.writableWord(position) |= 1 << (position & 63) }
func (b bitmap) remove(position int)   { *b.writableWord(position) &^= 1 << (position & 63) }

func (b bitmap) addSpan(s span) {
	for s.start < s.end {
		count := min(s.end-s.start, 64-s.start&63)
		*b.writableWord(s.start) |= ^uint64(0) >> (64 - count) << (s.start & 63)
		s.start += count
	}
}

func (b bitmap) removeSpan(s span) {
	for position := s.start; position < s.end; position++ {
		b.remove(position)
	}
}

// first returns the lowest member within s, or s.end if there is none.
func (b bitmap) first(s span) int {
	for position := s.start; position < s.end; position = (position | 63) + 1 {
		if rest := b.word(position) >> (position & 63); rest != 0 {
			return min(position+bits.TrailingZeros64(rest), s.end)
		}
	}
	return s.end
}

func (b bitmap) intersects(s span) bool { return b.first(s) < s.end }
