package sites

import "github.com/reprise-faas/reprise/internal/x86"

// registers is a set of general registers: rax is bit 0, and r15 bit 15.
type registers uint16

const (
	everyRegister = ^registers(0)

	rax = 0
	rsp = 4
)

func (set registers) has(register uint8) bool { return set>>register&1 != 0 }

// A destination says which operands of an instruction it writes.
type destination uint8

const (
	known destination = 1 << iota // the other bits name all general registers written
	toReg
	toRM
	toOpcodeRegister
	toRAX
	oneByte // registers 4 to 7 may be the second bytes of 0 to 3
)

// destinations describes the legacy opcodes that tight loops are made of.
var destinations = func() (table [2][256]destination) {
	set := func(m x86.Map, d destination, opcodes ...byte) {
		for _, opcode := range opcodes {
			table[m][opcode] = known | d
		}
	}
	// In a pair, the first opcode works on bytes and the next on words.
	pairs := func(m x86.Map, d destination, opcodes ...byte) {
		for _, opcode := range opcodes {
			set(m, d|oneByte, opcode)
			set(m, d, opcode+1)
		}
	}
	for operation := byte(0); operation < 0x38; operation += 8 { // add to xor
		pairs(x86.MapPrimary, toRM, operation)
		pairs(x86.MapPrimary, toReg, operation+2)
		pairs(x86.MapPrimary, toRAX, operation+4)
	}
	pairs(x86.MapPrimary, 0, 0x38, 0x3a, 0x3c, 0x84, 0xa8)    // cmp and test
	pairs(x86.MapPrimary, toRM, 0x88, 0xc0, 0xd0, 0xd2)       // mov and shifts
	pairs(x86.MapPrimary, toRM, 0x80, 0x82, 0xc6, 0xf6, 0xfe) // groups: see destinationOf
	pairs(x86.MapPrimary, toReg, 0x8a)                        // mov
	pairs(x86.MapPrimary, toReg|toRM, 0x86)                   // xchg
	set(x86.MapPrimary, toReg, 0x63, 0x69, 0x6b, opLEA)       // movsxd and imul
	pairs(x86.Map0F, toRM|toRAX, 0xb0)                        // cmpxchg
	pairs(x86.Map0F, toReg|toRM, 0xc0)                        // xadd
	set(x86.Map0F, toReg, 0xaf, 0xb6, 0xb7, 0xbe, 0xbf)       // imul, movzx and movsx
	set(x86.Map0F, 0, 0x10, 0x11, 0x28, 0x29, 0x6f, 0x7f)     // vector moves
	set(x86.Map0F, 0, 0x2e, 0x57, 0x58, 0x59, 0x5c, 0x5e)     // floating-point arithmetic
	for i := range byte(8) {
		set(x86.MapPrimary, toOpcodeRegister|oneByte, 0xb0+i)
		set(x86.MapPrimary, toOpcodeRegister, opMoveToReg+i)
	}
	for condition := range byte(16) {
		set(x86.Map0F, toReg, 0x40+condition)        // cmov
		set(x86.Map0F, toRM|oneByte, 0x90+condition) // set
	}
	return table
}()

func destinationOf(inst *x86.Inst) destination {
	if inst.Encoding != x86.Legacy || inst.Map > x86.Map0F {
		return 0
	}
	if inst.Map == x86.MapPrimary {
		switch pair, group := inst.Opcode&^1, inst.Group(); {
		case pair&^2 == 0x80 && group == 7, pair == 0xf6 && group < 2: // cmp and test
			return known
		case pair == 0xc6 && group > 0, pair == 0xf6 && group > 3, pair == 0xfe && group > 1: // xabort, mul, push and more
			return 0
		}
	}
	return destinations[inst.Map][inst.Opcode]
}

// writtenBy returns the registers that inst may change: all, if it is unusual.
func writtenBy(inst *x86.Inst) (written registers) {
	pauses := inst.Is(x86.MapPrimary, 0x90) && inst.Prefixes&x86.Rep != 0 && inst.REX == 0
	if inst.Flow == x86.Jump || inst.Flow == x86.Branch || isNop(inst) || pauses {
		return 0
	}
	d := destinationOf(inst)
	if d&known == 0 {
		return everyRegister
	}
	if d&toReg != 0 {
		written |= 1 << inst.Reg()
	}
	if d&toRM != 0 && !inst.HasMemoryOperand() {
		written |= 1 << inst.RM()
	}
	if d&toOpcodeRegister != 0 {
		written |= 1 << opcodeRegister(inst)
	}
	if d&toRAX != 0 {
		written |= 1 << rax
	}
	if d&oneByte != 0 {
		written |= written & 0xf0 >> 4
	}
	return written
}

// addressRegisters returns the base and the index of a memory operand.
func addressRegisters(inst *x86.Inst) (used registers) {
	const hasSIB = 4
	if base, ok := inst.Base(); ok {
		used = 1 << base
	}
	if inst.ModRM&7 != hasSIB {
		return used
	}
	if inst.Encoding != x86.Legacy && inst.Map == x86.Map0F38 {
		return everyRegister // the index may be a vector
	}
	if index := inst.SIB>>3&7 | (inst.REX&x86.REXX)<<2; index != rsp {
		used |= 1 << index
	}
	return used
}

// dereferencedBy returns the register that cannot be nil once inst has run.
func dereferencedBy(inst *x86.Inst) registers {
	base, ok := inst.Base()
	if !ok || destinationOf(inst) == 0 || !accessesOperand(inst) || addressRegisters(inst) != 1<<base ||
		inst.Prefixes&(x86.FS|x86.GS) != 0 {
		return 0
	}
	return 1 << base
}

func accessesOperand(inst *x86.Inst) bool {
	return inst.HasMemoryOperand() && !inst.Is(x86.MapPrimary, opLEA) && !isNop(inst)
}

// mayFault reports whether inst divides, or accesses memory other than through
// rsp or rip.
func mayFault(inst *x86.Inst) bool {
	if divides(inst) || accessesImplicitly(inst) {
		return true
	}
	base, ok := inst.Base()
	return accessesOperand(inst) && !inst.RIPRelative() && (!ok || base != rsp)
}

func divides(inst *x86.Inst) bool {
	return inst.Is(x86.MapPrimary, inst.Opcode&1|0xf6) && inst.Group() >= 6
}

func accessesImplicitly(inst *x86.Inst) bool {
	const absoluteMoves, enter, leave, xlat, maskedMove = 0xa0, 0xc8, 0xc9, 0xd7, 0xf7
	if inst.Map != x86.MapPrimary {
		return inst.Map == x86.Map0F && inst.Opcode == maskedMove
	}
	return isString(inst) || inst.Opcode&^3 == absoluteMoves || inst.Opcode == enter || inst.Opcode == leave || inst.Opcode == xlat
}

// isString reports whether inst is ins, outs, movs, cmps, stos, lods or scas.
func isString(inst *x86.Inst) bool {
	opcode := inst.Opcode
	return inst.Map == x86.MapPrimary && (opcode&^3 == 0x6c || opcode&^3 == 0xa4 || 0xaa <= opcode && opcode <= 0xaf)
}
