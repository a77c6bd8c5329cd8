//go:build linux && amd64

package translate

import "encoding/binary"

// A reg is a general register, numbered as in the instruction set.
type reg uint8

const (
	rax reg = 0
	rcx reg = 1
	rsp reg = 4
	rbp reg = 5
	rsi reg = 6
	rdi reg = 7

	noReg    reg = 0xff
	inCache  reg = 0xfe // as a base: disp is an offset in the cache
	extended reg = 8    // is added for r8 to r15
)

// A mem is a memory operand.
type mem struct {
	base, index reg
	scale       uint8 // its logarithm
	disp        int32
}

func at(base reg, disp int32) mem { return mem{base: base, index: noReg, disp: disp} }
func slot(offset int) mem         { return at(inCache, int32(offset)) }
func sum(a, b reg) mem            { return mem{base: a, index: b} }

const (
	rex, rexW           = 0x40, 0x48
	rexR, rexX, rexB    = 4, 2, 1
	modDisp8, modDisp32 = 0x40, 0x80
	modRegister         = 0xc0
	rmSIB, rmRIP        = 4, 5
	sibAbsolute         = 0x25

	opStore, opLoad, opLea = "\x89", "\x8b", "\x8d"
	opStoreConstant        = "\xc7"
	opGroupFF              = "\xff"
	groupJump, groupPush   = 4, 6
	opJump, opJumpShort    = 0xe9, 0xeb
	opJumpIfRCXZero        = 0xe3
	prefixAddressSize      = 0x67
	prefixFS, prefixGS     = 0x64, 0x65
)

// An assembler writes code for an offset in the cache. None of its instructions changes the flags.
type assembler struct {
	origin int
	code   []byte
}

func (a *assembler) here() int         { return a.origin + len(a.code) }
func (a *assembler) bytes(b ...byte)   { a.code = append(a.code, b...) }
func (a *assembler) word(value uint32) { a.code = binary.LittleEndian.AppendUint32(a.code, value) }
func (a *assembler) quad(value uint64) { a.code = binary.LittleEndian.AppendUint64(a.code, value) }

// extension returns bit if a register needs it in the REX prefix.
func extension(r reg, bit byte) byte {
	if r >= extended && r < 2*extended {
		return bit
	}
	return 0
}

// withMemory emits an instruction up to its immediate, which has the given size.
func (a *assembler) withMemory(prefix byte, opcode string, r reg, m mem, immediate int) {
	if prefix |= extension(r, rexR) | extension(m.index, rexX) | extension(m.base, rexB); prefix != rex {
		a.bytes(prefix)
	}
	a.code = append(a.code, opcode...)
	field, index := byte(r&7)<<3, byte(m.index&7)
	if m.index == noReg {
		index = rmSIB
	}
	short := m.base < inCache && m.disp == int32(int8(m.disp))
	mod := byte(modDisp32)
	if short {
		mod = modDisp8
	}
	switch {
	case m.base == inCache:
		a.bytes(field | rmRIP)
		m.disp -= int32(a.here() + 4 + immediate)
	case m.base == noReg:
		a.bytes(field|rmSIB, m.scale<<6|index<<3|rmRIP)
	case m.index != noReg || m.base&7 == rsp:
		a.bytes(mod|field|rmSIB, m.scale<<6|index<<3|byte(m.base&7))
	default:
		a.bytes(mod | field | byte(m.base&7))
	}
	if short {
		a.bytes(byte(m.disp))
	} else {
		a.word(uint32(m.disp))
	}
}

func (a *assembler) load(to reg, from mem)    { a.withMemory(rexW, opLoad, to, from, 0) }
func (a *assembler) load32(to reg, from mem)  { a.withMemory(rex, opLoad, to, from, 0) }
func (a *assembler) store(to mem, from reg)   { a.withMemory(rexW, opStore, from, to, 0) }
func (a *assembler) store32(to mem, from reg) { a.withMemory(rex, opStore, from, to, 0) }
func (a *assembler) lea(to reg, from mem)     { a.withMemory(rexW, opLea, to, from, 0) }
func (a *assembler) jumpThrough(m mem)        { a.withMemory(rex, opGroupFF, groupJump, m, 0) }
func (a *assembler) move(to, from reg)        { a.lea(to, at(from, 0)) }
func (a *assembler) not(r reg)                { a.bytes(rexW, 0xf7, modRegister|2<<3|byte(r)) }
func (a *assembler) pop(to reg)               { a.bytes(0x58 | byte(to)) }

func (a *assembler) storeConstant32(to mem, value uint32) {
	a.withMemory(rex, opStoreConstant, 0, to, 4)
	a.word(value)
}

func (a *assembler) constant(to reg, value uint64) {
	a.bytes(rexW|extension(to, rexB), 0xb8|byte(to&7))
	a.quad(value)
}

func (a *assembler) pushConstant(value int32) {
	a.bytes(0x68)
	a.word(uint32(value))
}

// pushLater pushes a word of the cache, which is named by binding the result.
func (a *assembler) pushLater() fixup {
	a.withMemory(rex, opGroupFF, groupPush, slot(0), 0)
	return fixup(a.here())
}

// low16 is movzx, for the first eight registers.
func (a *assembler) low16(to, from reg) { a.bytes(0x0f, 0xb7, modRegister|byte(to<<3|from)) }

// vectorLow moves the low 64 bits of an xmm register, to one of the first eight general ones.
func (a *assembler) vectorLow(to, xmm reg) {
	a.bytes(0x66, rexW|extension(xmm, rexR), 0x0f, 0x7e, modRegister|byte(xmm&7<<3|to))
}

// checksum adds 8 bytes, or 1, to the CRC-32C in a register.
func (a *assembler) checksum(crc reg, m mem, size int) {
	if a.bytes(0xf2); size == 1 {
		a.withMemory(rex, "\x0f\x38\xf0", crc, m, 0)
	} else {
		a.withMemory(rexW, "\x0f\x38\xf1", crc, m, 0)
	}
}

// A fixup is the offset of the end of a 32-bit displacement; a shortFixup that of an 8-bit one.
type (
	fixup      int
	shortFixup int
)

func (a *assembler) jump(target int) fixup {
	a.bytes(opJump)
	a.word(uint32(target - a.here() - 4))
	return fixup(a.here())
}

func (a *assembler) branch(condition byte) fixup {
	a.bytes(0x0f, 0x80|condition, 0, 0, 0, 0)
	return fixup(a.here())
}

func (a *assembler) short(opcode byte) shortFixup {
	a.bytes(opcode, 0)
	return shortFixup(a.here())
}

// bind makes a displacement lead to what is emitted next.
func (a *assembler) bind(f fixup)           { f.aim(a.code, a.origin, a.here()) }
func (a *assembler) bindShort(f shortFixup) { a.code[int(f)-a.origin-1] = byte(a.here() - int(f)) }

// aim changes the displacement, in code that begins at origin.
func (f fixup) aim(code []byte, origin, target int) {
	binary.LittleEndian.PutUint32(code[int(f)-origin-4:], uint32(target-int(f)))
}

// unlessEqual jumps if rcx differs from a value. It changes rcx and rax.
func (a *assembler) unlessEqual(value uint64, target int) fixup {
	if negated := int64(-value); negated == int64(int32(negated)) {
		a.lea(rcx, at(rcx, int32(negated)))
	} else {
		a.constant(rax, -value)
		a.lea(rcx, sum(rcx, rax))
	}
	equal := a.short(opJumpIfRCXZero)
	defer a.bindShort(equal)
	return a.jump(target)
}

// borrow keeps the guest's values of registers, and restore puts them back.
func (a *assembler) borrow(registers ...reg) {
	for _, r := range registers {
		a.store(borrowed(r), r)
	}
}

func (a *assembler) restore(registers ...reg) {
	for _, r := range registers {
		a.load(r, borrowed(r))
	}
}

func borrowed(r reg) mem { return slot(slotBorrowed + 8*int(r)) }
