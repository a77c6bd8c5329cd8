package sites

import (
	"iter"

	"github.com/reprise-faas/reprise/internal/x86"
)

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
	for _, address := range t.pointers(addressRange(t.code)) {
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

// A reference is an instruction that names a place, if an instruction starts
// there at all.
type reference struct {
	from, to int
	jump     bool
}

func (t *tracer) noteReference(ref reference) {
	// A false target costs a detour at worst, so it is not worth checking.
	t.targets.add(ref.to)
	fn := t.functions.at(ref.to)
	if fn == nil {
		t.traceFunctionAt(ref.from)
	}
	if ref.jump && (fn == nil || !fn.holds(ref.from)) {
		t.jumps = append(t.jumps, ref)
	}
}

// references yields what look like references to the wanted places.
func (f *file) references(wanted bitmap) iter.Seq[reference] {
	var opcodes byteSet
	opcodes.add(opCall, opJump, escape, opLEA)
	if f.fixedAddress() {
		opcodes.add(opPushImmediate, opMoveToRM)
		for register := range byte(8) {
			opcodes.add(opMoveToReg + register)
		}
	}
	return func(yield func(reference) bool) {
		for _, code := range f.code {
			for from := range opcodes.search(f.image, code.span) {
				address, jump, ok := namedAddress(f.image[from:code.end], code.addressOf(from))
				if !ok {
					continue
				}
				if to, ok := f.codePosition(address); ok && wanted.has(to) && !yield(reference{from, to, jump}) {
					return
				}
			}
		}
	}
}

// namedAddress returns the address that code names, if it starts with one of
// the opcodes of a reference. It runs a million times for a large file, and so
// avoids the decoder where the layout is fixed.
func namedAddress(code []byte, pc uint64) (address uint64, jump, ok bool) {
	if len(code) < jumpLen {
		return 0, false, false
	}
	field := func(offset int) uint64 { return uint64(int32(le.Uint32(code[offset:]))) }
	switch opcode := code[0]; opcode {
	case opCall, opJump:
		return pc + jumpLen + field(1), opcode == opJump, true
	case escape, opLEA:
		const ripOperand = 0x05 // a ModRM byte without its register
		jump = opcode == escape
		if len(code) < branchLen || jump && code[1]&0xf0 != opBranch || !jump && code[1]&0xc7 != ripOperand {
			return 0, false, false
		}
		return pc + branchLen + field(2), jump, true
	case opMoveToRM:
		inst, err := x86.Decode(code)
		return uint64(inst.Imm), false, err == nil
	default:
		return field(1), false, true
	}
}
