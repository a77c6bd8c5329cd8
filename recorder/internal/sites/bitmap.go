package sites

import "math/bits"

// A span is the positions from start up to, but not including, end.
type span struct{ start, end int }

func (s span) holds(position int) bool { return s.start <= position && position < s.end }

// A bitmap is a set of positions. Most of a large one is never touched, and so
// takes no memory.
type bitmap []uint64

// newBitmap returns an empty set for the positions from 0 to last.
func newBitmap(last int) bitmap { return make(bitmap, last/64+1) }

func (b bitmap) has(position int) bool { return b[position>>6]>>(position&63)&1 != 0 }
func (b bitmap) add(position int)      { b[position>>6] |= 1 << (position & 63) }
func (b bitmap) remove(position int)   { b[position>>6] &^= 1 << (position & 63) }

func (b bitmap) addSpan(s span) {
	for s.start < s.end {
		count := min(s.end-s.start, 64-s.start&63)
		b[s.start>>6] |= ^uint64(0) >> (64 - count) << (s.start & 63)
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
		if rest := b[position>>6] >> (position & 63); rest != 0 {
			return min(position+bits.TrailingZeros64(rest), s.end)
		}
	}
	return s.end
}

func (b bitmap) intersects(s span) bool { return b.first(s) < s.end }
