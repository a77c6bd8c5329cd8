package chain

import (
	"cmp"
	"slices"
)

// A Range holds the numbers from First to Last, both included.
type Range struct{ First, Last uint64 }

// A Set of numbers is a list of ascending ranges that do not touch.
type Set []Range

// Find returns the range that holds n.
func (s Set) Find(n uint64) (Range, bool) {
	i, _ := slices.BinarySearchFunc(s, n, func(r Range, n uint64) int { return cmp.Compare(r.Last, n) })
	if i == len(s) || s[i].First > n {
		return Range{}, false
	}
	return s[i], true
}

// Has reports whether n is in the set.
func (s Set) Has(n uint64) bool {
	_, ok := s.Find(n)
	return ok
}

// Add adds a number. That is quickest in ascending order.
func (s *Set) Add(n uint64) {
	switch last := len(*s) - 1; {
	case last < 0 || n > (*s)[last].Last:
		*s = s.extend(Range{n, n})
	case !s.Has(n):
		*s = Union(*s, Set{{n, n}})
	}
}

// extend adds a range that begins no earlier than the last.
func (s Set) extend(r Range) Set {
	if last := len(s) - 1; last >= 0 && (r.First <= s[last].Last || r.First-1 == s[last].Last) {
		s[last].Last = max(s[last].Last, r.Last)
		return s
	}
	return append(s, r)
}

// Union returns a new set.
func Union(sets ...Set) Set {
	all := slices.Concat(sets...)
	slices.SortFunc(all, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	union := all[:0]
	for _, r := range all {
		union = union.extend(r)
	}
	return union
}
