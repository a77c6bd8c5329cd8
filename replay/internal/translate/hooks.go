//go:build linux && amd64

package translate

import (
	"iter"
	"slices"

	"github.com/reprise-faas/reprise/internal/x86"
)

// Hooks say what a run is to report. Any may be nil. The step that each gets is the number of
// instructions that the run had executed before. They are called in order, but only Stop is called
// while the guest is still there. None may run a guest, and only Stop may set a tap.
type Hooks struct {
	// Tapped gets a tap's Values, which are valid only during the call.
	Tapped func(step, pc uint64, tap *Tap, values []uint64)
	// Stop reports whether the run is to end before the instruction. If so, the next run stops there again.
	Stop func(step uint64, tap *Tap) (end bool, err error)
	// Block gets each run of instructions that follow one another, after their taps and accesses.
	Block func(step uint64, b Block)
	// Read and Write get each access to memory, even one that then faults.
	Read, Write func(step uint64, a Access)
}

func (h *Hooks) mode() (m mode) {
	if h.Block != nil {
		m |= withBlocks
	}
	if h.Read != nil {
		m |= withReads
	}
	if h.Write != nil {
		m |= withWrites
	}
	return m
}

// A Block is instructions that ran one after the other. All branches but the last were not taken.
type Block struct {
	Addr  uint64
	Code  []byte // which must not be changed
	Count int
	// Memo is the hook's to keep what it has worked out about Whole, of which Code is the start.
	Memo  *any
	Whole []byte
}

// Instructions yields each with its address.
func (b Block) Instructions() iter.Seq2[uint64, x86.Inst] {
	return func(yield func(uint64, x86.Inst) bool) {
		for offset := 0; offset < len(b.Code); {
			inst, err := x86.Decode(b.Code[offset:])
			if err != nil || !yield(b.Addr+uint64(offset), inst) {
				return
			}
			offset += int(inst.Len)
		}
	}
}

// An Access is one of an instruction's. That of a repeated string instruction covers all that its
// count allows. Gathers and scatters are left out.
type Access struct {
	PC, Addr, Size uint64
	Element        uint8 // the size of one, if it is repeated
}

// A Tap is passed just before an instruction.
type Tap struct {
	Values []Operand // for Hooks.Tapped
	Stop   bool      // it is for Hooks.Stop, and unless it has values for that alone,
	When   []Test    // if all of these hold
	// Sparse lets it be left out if its first value is that of the last two sparse taps.
	Sparse bool
	Note   uint64 // for whoever made it
}

// MaxOperands bounds a Tap's tests, and its values.
const MaxOperands = 64

// A Test holds if an operand has a value.
type Test struct {
	Operand
	Equals uint64
}

// An Operand is 64 bits of a thread's state. A tap that cannot read one does nothing.
type Operand struct {
	kind     operandKind
	register reg
	offset   int64
	onwards  []int32 // each leads from a pointer to a word
}

// Field is the word at an offset from where the operand points.
func (o Operand) Field(offset int32) Operand {
	o.onwards = append(slices.Clip(o.onwards), offset)
	return o
}

type operandKind uint8

const (
	inRegister operandKind = iota
	inVector
	inMemory
)

// Register is a general one.
func Register(number uint8) Operand { return Operand{kind: inRegister, register: reg(number)} }

// Vector is the low half of an xmm register.
func Vector(number uint8) Operand { return Operand{kind: inVector, register: reg(number)} }

// Field is the word at an offset from where a general register points.
func Field(base uint8, offset int32) Operand { return Operand{inMemory, reg(base), int64(offset), nil} }

// Word is the one at an address.
func Word(addr uint64) Operand { return Operand{inMemory, noReg, int64(addr), nil} }

// A Tapper returns the tap of an instruction that is being translated, or nil.
type Tapper func(pc uint64, inst *x86.Inst) *Tap

// SetTapper replaces the Tapper, and so empties the cache.
func (t *Translator) SetTapper(tapper Tapper) {
	t.tapper = tapper
	t.flush()
}

// SetTap replaces the tap at an address, which takes the place of the Tapper's. Nil removes it.
func (t *Translator) SetTap(pc uint64, tap *Tap) {
	if t.taps[pc] == tap {
		return
	}
	if t.taps[pc] = tap; tap == nil {
		delete(t.taps, pc)
	}
	t.invalidateInstruction(pc)
}

// TapAt returns what SetTap has put at an address.
func (t *Translator) TapAt(pc uint64) *Tap { return t.taps[pc] }
