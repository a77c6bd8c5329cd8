package x86

// MaxLen is the length of the longest instruction that a processor accepts.
const MaxLen = 15

// Encoding is the scheme by which an instruction names its opcode map.
type Encoding uint8

// The encodings.
const (
	Legacy Encoding = iota
	VEX
	EVEX
	XOP
)

// Map is an opcode map, numbered as in the VEX, EVEX and XOP prefixes.
type Map uint8

// The opcode maps.
const (
	MapPrimary Map = 0
	Map0F      Map = 1
	Map0F38    Map = 2
	Map0F3A    Map = 3
	MapEVEX5   Map = 5
	MapEVEX6   Map = 6
	MapXOP8    Map = 8
	MapXOP9    Map = 9
	MapXOPA    Map = 10
)

// Prefixes is a set of legacy prefixes.
type Prefixes uint8

// The prefixes. Of Rep and RepNE only the last one counts, as in hardware, and
// likewise of FS and GS.
const (
	OperandSize Prefixes = 1 << iota // 66
	AddressSize                      // 67
	Lock                             // F0
	RepNE                            // F2
	Rep                              // F3
	FS                               // 64
	GS                               // 65
	NullSegment                      // 26, 2E, 36 or 3E: padding, a branch hint or notrack
)

// The bits of [Inst.REX].
const (
	REXB = 1 << iota // extends the r/m, base or opcode register
	REXX             // extends the index register
	REXR             // extends the ModRM reg field
	REXW             // selects 64-bit operands
)

// Flow says where execution goes after an instruction.
type Flow uint8

// The classes of control flow.
const (
	Next         Flow = iota // to the following instruction
	Jump                     // to the target
	Branch                   // jcc: to the target or the following instruction
	Loop                     // loop and jrcxz: like Branch, but there is no rel32 form
	Transaction              // xbegin: onwards, and to the target on an abort
	Call                     // to the target, pushing a return address
	IndirectJump             // through a register or memory
	IndirectCall             // the same, pushing a return address
	Return                   // ret, far ret, iret, sysret and sysexit
	System                   // syscall, sysenter and int n: into the kernel and back
	Trap                     // int3, int1, hlt, ud0, ud1 and ud2: always a signal
)

// HasTarget reports whether instructions of the class hold a relative target.
func (f Flow) HasTarget() bool { return f >= Jump && f <= Call }

// FallsThrough reports whether the following instruction can run next, at once
// or when a call returns.
func (f Flow) FallsThrough() bool {
	return f != Jump && f != IndirectJump && f != Return && f != Trap
}

// Inst is a decoded instruction. Offsets count from its first byte.
type Inst struct {
	// Imm is the immediate or relative target, sign-extended. The two
	// immediates of enter, extrq and insertq are read as one.
	Imm int64
	// Disp is the displacement as encoded: EVEX scales a one-byte displacement
	// by a factor that is not applied here.
	Disp int32

	Len      uint8
	Flow     Flow
	Encoding Encoding
	Map      Map
	Opcode   byte
	// Prefixes includes the one that a VEX, EVEX or XOP prefix implies.
	Prefixes Prefixes
	// REX holds REXW, REXR, REXX and REXB, whichever prefix carried them.
	REX byte
	// HasREX is set by a REX prefix proper, even an empty one, which turns ah,
	// ch, dh and bh into spl, bpl, sil and dil.
	HasREX bool
	Vector VectorFields

	HasModRM bool
	ModRM    byte
	SIB      byte

	OpcodeOffset uint8
	DispLen      uint8
	ImmLen       uint8
}

// VectorFields holds what only a VEX, EVEX or XOP prefix can say. Fields that
// are stored inverted have been put right.
type VectorFields struct {
	// Register is the operand in vvvv, from 0 to 31. In a gather or scatter with
	// EVEX, its top bit extends the index instead.
	Register uint8
	// Length is 0, 1 or 2 for 128, 256 or 512 bits, unless it is a rounding mode.
	Length uint8
	// Mask is the number of the mask register, where 0 means none.
	Mask    uint8
	Zeroing bool
	// Broadcast asks for explicit rounding if no operand is in memory.
	Broadcast bool
	// HighReg adds 16 to a vector register in the ModRM reg field.
	HighReg bool
}

// ImmOffset returns the offset of the immediate or relative target.
func (i *Inst) ImmOffset() int { return int(i.Len - i.ImmLen) }

// DispOffset returns the offset of the displacement.
func (i *Inst) DispOffset() int { return int(i.Len - i.ImmLen - i.DispLen) }

// Is reports whether i has the given opcode in the legacy encoding.
func (i *Inst) Is(m Map, opcode byte) bool {
	return i.Opcode == opcode && i.Map == m && i.Encoding == Legacy
}

// Group returns the ModRM reg field as an extension of the opcode, the "/digit"
// of the manuals.
func (i *Inst) Group() uint8 { return i.ModRM >> 3 & 7 }

// Reg returns the number of the register in the ModRM reg field, from 0 to 15.
func (i *Inst) Reg() uint8 { return i.Group() | (i.REX&REXR)<<1 }

// RM returns the number of the register in the ModRM r/m field, from 0 to 15.
// It has a meaning only if the operand is not in memory.
func (i *Inst) RM() uint8 { return i.ModRM&7 | (i.REX&REXB)<<3 }

// HasMemoryOperand reports whether the ModRM byte describes an address. That
// includes lea and long nops, which do not access it.
func (i *Inst) HasMemoryOperand() bool { return i.HasModRM && i.ModRM < 0xc0 }

// Base returns the base register of the memory operand, if it has one.
func (i *Inst) Base() (register uint8, ok bool) {
	base := i.ModRM & 7
	if base == rmSIB {
		base = i.SIB & 7
	}
	if !i.HasMemoryOperand() || i.ModRM < 0x40 && base == rmNoBase {
		return 0, false
	}
	return base | (i.REX&REXB)<<3, true
}

// RIPRelative reports whether the four bytes at [Inst.DispOffset] count from
// the end of the instruction.
func (i *Inst) RIPRelative() bool { return i.HasModRM && i.ModRM&0xc7 == rmNoBase }

// RIPTarget returns the address of the rip-relative operand of an instruction
// that stands at pc.
func (i *Inst) RIPTarget(pc uint64) uint64 {
	address := pc + uint64(i.Len) + uint64(i.Disp)
	if i.Prefixes&AddressSize != 0 {
		return uint64(uint32(address))
	}
	return address
}

// Target returns the destination of an instruction that stands at pc, and
// whose flow [Flow.HasTarget].
func (i *Inst) Target(pc uint64) uint64 { return pc + uint64(i.Len) + uint64(i.Imm) }
