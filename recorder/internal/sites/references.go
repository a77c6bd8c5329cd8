package sites

import "iter"

// Opcodes that a rel32 follows.
const (
	opCall   = 0xe8
	opJump   = 0xe9
	opBranch = 0x80 // after an escape, plus the condition
)

// shortReach is how far from its target a jump with a one-byte offset can start.
const shortReach = 130

// followReferences traces what leads into two kinds of place: the gaps, if a
// match lies in one, and the functions that make a system call. Decoding a
// large file takes too long, so it searches for the bytes of a reference and
// traces only the functions in which it finds some.
func (t *tracer) followReferences(matches []int) {
	wanted := newBitmap(t.code[len(t.code)-1].end)
	var anyWanted, matchInGap bool
	want := func(s span) {
		anyWanted = true
		wanted.addSpan(s)
		// A search would find short jumps everywhere, but they come from close by.
		for fn := range t.functions.within(span{s.start - shortReach, s.end + shortReach}) {
			t.traceFunction(fn)
		}
	}
	for _, match := range matches {
		if fn := t.functions.at(match); fn == nil {
			matchInGap = true
		} else if site, ok := t.siteAt(match); ok && site.Kind == Syscall && !wanted.has(match) {
			want(fn.span)
		}
	}
	if matchInGap {
		for gap := range t.gaps() {
			want(gap)
		}
	}
	if !anyWanted {
		return
	}

	for ref := range t.references(wanted) {
		t.noteReference(ref)
	}
	var pointers []int
	for _, address := range t.pointers() {
		if position, ok := t.codePosition(address); ok && wanted.has(position) {
			t.targets.add(position)
			pointers = append(pointers, position)
		}
	}
	if !matchInGap {
		return
	}
	t.traceGaps()
	// These go last, as they are the likeliest to be mere numbers.
	for _, position := range pointers {
		if t.functions.at(position) == nil && t.mayStartFunction(position) {
			t.guesses = append(t.guesses, guess{position: position})
			t.traceGaps()
		}
	}
}

// A reference is four bytes of code that name a place, if the bytes before
// them are the opcode that they seem to be.
type reference struct {
	from, to int
	jump     bool
}

func (t *tracer) noteReference(ref reference) {
	fn := t.functions.at(ref.to)
	if fn == nil {
		t.traceFunctionAt(ref.from)
		return
	}
	// A false reference costs a detour at worst, so it is not worth checking.
	t.targets.add(ref.to)
	if ref.jump && !fn.holds(ref.from) {
		t.jumps[fn] = append(t.jumps[fn], ref.from)
	}
}

// references yields what look like references to the wanted places.
func (f *file) references(wanted bitmap) iter.Seq[reference] {
	return func(yield func(reference) bool) {
		for _, code := range f.code {
			for _, destination := range f.code {
				if !f.searchReferences(code, destination, wanted, yield) {
					return
				}
			}
		}
	}
}

func (f *file) searchReferences(code, destination segment, wanted bitmap, yield func(reference) bool) bool {
	image := f.image[:code.end]
	for from := code.start + 2; from+4 <= len(image); from++ {
		// Every byte of the file passes here. The tests are in the order in
		// which a processor predicts them best.
		value := uint64(int32(le.Uint32(image[from:])))
		if to, ok := destination.positionOf(code.addressOf(from+4) + value); ok && wanted.has(to) {
			first, second := image[from-2], image[from-1]
			jump := second == opJump || first == escape && second&0xf0 == opBranch
			lea := first == opLEA && second&0xc7 == 5
			if (jump || lea || second == opCall) && !yield(reference{from, to, jump}) {
				return false
			}
		}
		// An immediate can follow almost any byte.
		if to, ok := destination.positionOf(value); ok && f.fixedAddress() && wanted.has(to) {
			if !yield(reference{from, to, false}) {
				return false
			}
		}
	}
	return true
}
