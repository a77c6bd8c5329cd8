package x86

// A registerOperand is a register that a field of the instruction names.
type registerOperand struct {
	field field
	bank  bank
	use   use
}

// A field is a part of an instruction that holds the number of a register.
type field uint8

const (
	regField field = iota
	rmField
	opcodeField
	vvvvField
	immediateField // the upper four bits
	maskField
)

// A bank is the registers among which a number chooses.
type bank uint8

const (
	generalBank bank = iota
	byteBank
	vectorBank
	vectorQuadBank // aligned groups of four
	maskBank
	maskPairBank
)

func (i *Inst) registersOf(operand registerOperand) Registers {
	n := i.number(operand.field)
	switch operand.bank {
	case generalBank:
		return General(n & 15)
	case byteBank:
		if !i.HasREX {
			n &= 3 // 4 to 7 are ah, ch, dh and bh
		}
		return General(n & 15)
	case vectorBank:
		return Vector(n)
	case vectorQuadBank:
		return Vector(n&^3) * 0b1111
	case maskBank:
		return Mask(n & 7)
	default:
		return Mask(n&6) * 0b11
	}
}

// number returns a field with all of its extensions, of which the smaller banks
// ignore some.
func (i *Inst) number(f field) uint8 {
	switch f {
	case regField:
		return i.Reg() | bit(i.Vector.HighReg)<<4
	case rmField:
		return i.RM() | bit(i.Encoding == EVEX && i.REX&REXX != 0)<<4
	case opcodeField:
		return i.Opcode&7 | (i.REX&REXB)<<3
	case vvvvField:
		return i.Vector.Register
	case immediateField:
		return uint8(i.Imm) >> 4
	default:
		return i.Vector.Mask
	}
}
