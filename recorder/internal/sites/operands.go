package sites

import "github.com/reprise-faas/reprise/internal/x86"

// Primary opcodes that can take the address of something.
const (
	opPushImmediate = 0x68
	opLEA           = 0x8d
	opMoveToReg     = 0xb8 // plus the register
	opMoveToRM      = 0xc7
)

// operandPosition returns the place in code that an operand of the instruction
// at pc names, if any.
func (f *file) operandPosition(inst *x86.Inst, pc uint64) (int, bool) {
	switch {
	case f.fixedAddress() && movesImmediate(inst):
		return f.codePosition(uint64(inst.Imm))
	case inst.RIPRelative():
		return f.codePosition(inst.RIPTarget(pc))
	default:
		return 0, false
	}
}

func movesImmediate(inst *x86.Inst) bool {
	return inst.Map == x86.MapPrimary && inst.ImmLen >= 4 &&
		(inst.Opcode&^7 == opMoveToReg || inst.Opcode == opMoveToRM || inst.Opcode == opPushImmediate)
}

// noteOperand records the place that the instruction at position names: as
// data if it is read, and otherwise as a guess.
func (t *tracer) noteOperand(position int) {
	inst, code := t.tracedAt(position), t.codeAt(position)
	place, ok := t.operandPosition(&inst, code.addressOf(position))
	if !ok {
		return
	}
	rest := span{position + int(inst.Len), code.end}

	var read bool
	switch {
	case inst.Is(x86.MapPrimary, opLEA):
		read = t.dereferences(rest, inst.Reg())
	case !t.fixedAddress() || !movesImmediate(&inst):
		read = true
	case inst.Opcode&^7 == opMoveToReg:
		read = t.dereferences(rest, opcodeRegister(&inst))
	}
	if read {
		t.data.add(place)
		return
	}
	t.targets.add(place)
	if inst.Is(x86.MapPrimary, opLEA) || t.mayStartFunction(place) {
		t.guesses = append(t.guesses, guess{position: place})
	}
}

// dereferences reports whether the first use of a register in s is as the base
// of a memory access.
func (t *tracer) dereferences(s span, register uint8) bool {
	const lookahead = 8
	for range lookahead {
		inst, ok := t.decode(s)
		if !ok || inst.Flow != x86.Next && inst.Flow != x86.Branch {
			return false
		}
		if base, ok := inst.Base(); ok && base == register && !isNop(&inst) {
			return !inst.Is(x86.MapPrimary, opLEA)
		}
		if inst.HasModRM && (inst.Reg() == register || !inst.HasMemoryOperand() && inst.RM() == register) ||
			!inst.HasModRM && inst.Flow == x86.Next && opcodeRegister(&inst) == register {
			return false
		}
		s.start += int(inst.Len)
	}
	return false
}

// opcodeRegister returns the register in the low bits of an opcode such as pop.
func opcodeRegister(inst *x86.Inst) uint8 { return inst.Opcode&7 | (inst.REX&x86.REXB)<<3 }
