package sites

import (
	"bytes"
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
		t.traceAround(s)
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

// traceAround traces the functions from which a short jump can reach s. A search
// would find such jumps everywhere.
func (t *tracer) traceAround(s span) {
	for fn := range t.functions.within(span{s.start - shortReach, s.end + shortReach}) {
		t.traceFunction(fn)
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

// referenceOpcodes returns the bytes with which a reference can start.
func (f *file) referenceOpcodes() *byteSet {
	var opcodes byteSet
	opcodes.add(opCall, opJump, escape, opLEA)
	if f.fixedAddress() {
		opcodes.add(opPushImmediate, opMoveToRM)
		for register := range byte(8) {
			opcodes.add(opMoveToReg + register)
		}
	}
	return &opcodes
}

// references yields what look like references to the wanted places.
func (f *file) references(wanted bitmap) iter.Seq[reference] {
	opcodes := f.referenceOpcodes()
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

// referencesTo yields the same as references does for one short stretch, though
// some of them twice. It is many times faster, as it searches for the operand.
func (f *file) referencesTo(wanted span) iter.Seq[reference] {
	const longestLead = 7 // opcode, ModRM, SIB and displacement
	opcodes, home := f.referenceOpcodes(), f.codeAt(wanted.start)
	lowest, highest := home.addressOf(wanted.start), home.addressOf(wanted.end-1)
	return func(yield func(reference) bool) {
		for _, code := range f.code {
			for field := range f.fieldsNaming(code, lowest, highest) {
				for from := max(field-longestLead, code.start); from < field; from++ {
					if opcodes[f.image[from]] == 0 {
						continue
					}
					address, jump, ok := namedAddress(f.image[from:code.end], code.addressOf(from))
					if to, _ := home.positionOf(address); ok && wanted.holds(to) && !yield(reference{from, to, jump}) {
						return
					}
				}
			}
		}
	}
}

// fieldsNaming yields the positions of the 32-bit fields that may name an
// address between the bounds. Within a chunk of code, the upper half of such a
// field has one of very few values.
func (f *file) fieldsNaming(code segment, lowest, highest uint64) iter.Seq[int] {
	const chunkLen, fieldLen = 8 << 10, 4
	return func(yield func(int) bool) {
		search := func(chunk span, least, most int64) bool {
			for upper := least >> 16; upper <= most>>16; upper++ {
				pattern := [2]byte{byte(upper), byte(upper >> 8)}
				for field := chunk.start; ; field++ {
					distance := bytes.Index(f.image[field+2:chunk.end+fieldLen-1], pattern[:])
					if distance < 0 {
						break
					}
					if field += distance; !yield(field) {
						return false
					}
				}
			}
			return true
		}
		for start := code.start; start+fieldLen <= code.end; start += chunkLen {
			chunk := span{start, min(start+chunkLen, code.end-fieldLen+1)}
			first, last := code.addressOf(chunk.start)+fieldLen, code.addressOf(chunk.end-1)+fieldLen
			if !search(chunk, int64(lowest-last), int64(highest-first)) ||
				f.fixedAddress() && !search(chunk, int64(lowest), int64(highest)) {
				return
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
