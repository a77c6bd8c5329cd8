package x86

import (
	"encoding/binary"
	"errors"
)

var (
	// ErrTruncated means that the bytes end inside an instruction.
	ErrTruncated = errors.New("truncated instruction")
	// ErrInvalid means that the bytes are no instruction in 64-bit mode.
	ErrInvalid = errors.New("invalid instruction")
)

// Values of the r/m and base fields that do not name a register.
const (
	rmSIB    = 4
	rmNoBase = 5 // when mod is 0
)

// A window holds an instruction and what follows it. It has room for MaxLen
// prefixes and then the longest possible rest, so the steps of decoding read
// freely and the length is checked once, at the end.
type window [40]byte

// Decode decodes the instruction at the start of code.
func Decode(code []byte) (Inst, error) {
	var i Inst
	var valid bool
	if len(code) >= len(window{}) {
		valid = i.decode((*window)(code))
	} else {
		var padded window
		copy(padded[:], code)
		valid = i.decode(&padded)
	}
	switch {
	case int(i.Len) > len(code) && len(code) < MaxLen:
		return Inst{}, ErrTruncated
	case !valid || i.Len > MaxLen:
		return Inst{}, ErrInvalid
	}
	return i, nil
}

// decode fills in i. Each step advances Len over the bytes that it has read,
// also when it fails.
func (i *Inst) decode(w *window) bool {
	i.readPrefixes(w)
	if !i.readMap(w) {
		return false
	}
	i.OpcodeOffset = i.Len
	i.Opcode = i.next(w)
	if i.Encoding == Legacy && i.Map <= Map0F {
		i.Flow = flows[i.Map][i.Opcode]
	}

	operands := i.layout()
	switch operands {
	case undefined:
		return false
	case modRMRegister:
		i.HasModRM, i.ModRM = true, i.next(w)|0xc0
	case modRM, modRMImm8, modRMImm16, modRMImm32, modRMImmOperand:
		i.readModRM(w)
	}
	i.ImmLen = i.immediateLen(operands)
	if i.HasModRM && i.Map == MapPrimary && !i.resolveGroup() {
		return false
	}
	i.Imm = i.readSigned(w, i.ImmLen)
	return true
}

func (i *Inst) next(w *window) byte {
	i.Len++
	return w[i.Len-1]
}

func (i *Inst) readSigned(w *window, size uint8) int64 {
	if size == 0 {
		return 0
	}
	unused := 64 - 8*size
	value := int64(binary.LittleEndian.Uint64(w[i.Len:])) << unused >> unused
	i.Len += size
	return value
}

func (i *Inst) readPrefixes(w *window) {
	for ; i.Len < MaxLen; i.Len++ {
		b := w[i.Len]
		if b&0xf0 == 0x40 {
			i.REX, i.HasREX = b&0x0f, true
			continue
		}
		prefix := legacyPrefixes[b]
		if prefix == 0 {
			break
		}
		if prefix&(Rep|RepNE) != 0 {
			i.Prefixes &^= Rep | RepNE
		}
		if prefix&(FS|GS) != 0 {
			i.Prefixes &^= FS | GS
		}
		i.Prefixes |= prefix
		// REX counts only directly before the opcode.
		i.REX, i.HasREX = 0, false
	}
}

// readMap consumes the escape bytes or the vector prefix before the opcode.
func (i *Inst) readMap(w *window) bool {
	first, second := w[i.Len], w[i.Len+1]
	switch {
	case first == 0x0f && second == 0x38:
		i.Map, i.Len = Map0F38, i.Len+2
	case first == 0x0f && second == 0x3a:
		i.Map, i.Len = Map0F3A, i.Len+2
	case first == 0x0f:
		i.Map, i.Len = Map0F, i.Len+1
	case first == 0xc4, first == 0xc5, first == 0x62,
		first == 0x8f && Map(second&0x1f) >= MapXOP8: // otherwise pop
		conflict := i.HasREX || i.Prefixes&(OperandSize|Lock|Rep|RepNE) != 0
		return i.readVectorPrefix(w) && !conflict
	}
	return true
}

// readVectorPrefix consumes a VEX, EVEX or XOP prefix. All of them store R, X,
// B and the numbers of registers inverted.
func (i *Inst) readVectorPrefix(w *window) bool {
	escape, first := i.next(w), i.next(w)
	if escape == 0xc5 {
		i.Encoding, i.Map = VEX, Map0F
		i.REX = ^first >> 5 & REXR
		i.Prefixes |= impliedPrefixes[first&3]
		i.Vector.Register, i.Vector.Length = ^first>>3&15, first>>2&1
		return true
	}
	second := i.next(w)
	i.REX = ^first>>5 | second>>4&REXW
	i.Prefixes |= impliedPrefixes[second&3]
	i.Vector.Register, i.Vector.Length = ^second>>3&15, second>>2&1
	switch escape {
	case 0xc4:
		i.Encoding, i.Map = VEX, Map(first&0x1f)
		return i.Map >= Map0F && i.Map <= Map0F3A
	case 0x8f:
		i.Encoding, i.Map = XOP, Map(first&0x1f)
		return i.Map <= MapXOPA
	default:
		i.Encoding, i.Map = EVEX, Map(first&0x0f)
		third := i.next(w)
		i.Vector = VectorFields{
			Register:  i.Vector.Register | ^third&0x08<<1,
			Length:    third >> 5 & 3,
			Mask:      third & 7,
			Zeroing:   third&0x80 != 0,
			Broadcast: third&0x10 != 0,
			HighReg:   first&0x10 == 0,
		}
		const alwaysSet = 1 << 2
		known := i.Map >= Map0F && i.Map <= Map0F3A || i.Map == MapEVEX5 || i.Map == MapEVEX6
		return known && second&alwaysSet != 0
	}
}

func (i *Inst) readModRM(w *window) {
	i.HasModRM, i.ModRM = true, i.next(w)
	mod, base := i.ModRM>>6, i.ModRM&7
	if mod == 3 {
		return
	}
	if base == rmSIB {
		i.SIB = i.next(w)
		base = i.SIB & 7
	}
	switch {
	case mod == 1:
		i.DispLen = 1
	case mod == 2, base == rmNoBase:
		i.DispLen = 4
	}
	i.Disp = int32(i.readSigned(w, i.DispLen))
}

func (i *Inst) immediateLen(operands layout) uint8 {
	switch operands {
	case imm8, modRMImm8:
		return 1
	case imm16, modRMImm16:
		return 2
	case imm24:
		return 3
	case imm32, modRMImm32:
		return 4
	case immOperand, modRMImmOperand:
		return min(i.OperandLen(), 4)
	case immFull:
		return i.OperandLen()
	case immAddress:
		if i.Prefixes&AddressSize != 0 {
			return 4
		}
		return 8
	default:
		return 0
	}
}

// OperandLen returns the operand size in bytes that the prefixes select, for
// an instruction whose default is four.
func (i *Inst) OperandLen() uint8 {
	switch {
	case i.REX&REXW != 0:
		return 8
	case i.Prefixes&OperandSize != 0:
		return 2
	default:
		return 4
	}
}

// resolveGroup handles the primary opcodes whose ModRM byte decides their
// immediate, their flow or whether they exist.
func (i *Inst) resolveGroup() bool {
	group := i.Group()
	switch i.Opcode {
	case 0x8d: // lea
		return i.HasMemoryOperand()
	case 0x8f: // pop
		return group == 0
	case 0xc6, 0xc7: // mov, xabort, xbegin
		if i.Opcode == 0xc7 && i.ModRM == 0xf8 {
			i.Flow = Transaction
		}
		return group == 0 || i.ModRM == 0xf8
	case 0xf6, 0xf7: // only test has an immediate
		if group > 1 {
			i.ImmLen = 0
		}
	case 0xfe: // inc, dec
		return group <= 1
	case 0xff:
		switch group {
		case 2, 3:
			i.Flow = IndirectCall
		case 4, 5:
			i.Flow = IndirectJump
		}
		far := group == 3 || group == 5
		return group != 7 && (!far || i.HasMemoryOperand())
	}
	return true
}
