package x86

// An Access is a read or write of memory at the address
//
//	base of Segment + Base + Index*Scale + Disp
//
// where the registers are as they were before the instruction. So a push writes
// at rsp-8.
type Access struct {
	// Base and Index are general registers, or NoRegister.
	Base, Index uint8
	Scale       uint8
	Disp        int64
	// RIPRelative means that [Inst.RIPTarget] takes the place of the registers
	// and Disp.
	RIPRelative bool
	// Segment is FS, GS or 0.
	Segment Prefixes
	// Short means that the sum is cut to 32 bits before the segment's base is added.
	Short bool
	// Size is in bytes, and is that of one element if Repeated or Gather.
	Size uint16
	// Read and Write are also set if the access depends on a condition.
	Read, Write bool
	// Repeated means up to rcx elements, in the direction that DF gives.
	Repeated bool
	// Gather means that Index is a vector register, in a gather or a scatter.
	Gather bool
	// Inexact means that the address or the extent depends on more than is said
	// here: on a mask, a bit offset, the al of xlat or the state that xsave stores.
	Inexact bool
}

func (a *Access) addressRegisters() Registers {
	if a.Gather {
		return General(a.Base) | Vector(a.Index)
	}
	return General(a.Base) | General(a.Index)
}

// A memoryOperand is an Access without what the instruction's fields supply. One
// that is neither read nor written only has its address computed.
type memoryOperand struct {
	place place
	base  uint8 // for the places that are relative to a fixed register
	// dispScale is the unit of a one-byte displacement.
	dispScale uint8
	size      uint16
	use       use
}

// A place says how an address is found.
type place uint8

const (
	atModRM       place = iota
	atImmediate         // the moffs of the manuals
	atSource            // ds:base, where a prefix can choose another segment
	atDestination       // es:base
	atRegField          // es: and the register in the reg field
	atStack             // base, whatever the prefixes say
	belowStack          // what a push writes
	inNewFrame          // what enter writes
	inOuterFrames       // the frame pointers that enter copies
)

func (i *Inst) accessOf(m memoryOperand) Access {
	a := Access{
		Base: m.base, Index: NoRegister, Scale: 1, Size: m.size,
		Read: m.use&read != 0, Write: m.use&written != 0,
		Repeated: m.use&repeated != 0, Gather: m.use&gathered != 0, Inexact: m.use&inexact != 0,
	}
	segment, short := i.Prefixes&(FS|GS), i.Prefixes&AddressSize != 0
	switch m.place {
	case atModRM:
		a.Segment, a.Short = segment, short
		i.fillAddress(&a, m)
	case atImmediate:
		a.Base, a.Disp, a.Segment, a.Short = NoRegister, i.Imm, segment, short
		if short {
			a.Disp = int64(uint32(i.Imm))
		}
	case atSource:
		a.Segment, a.Short = segment, short
	case atDestination:
		a.Short = short
	case atRegField:
		a.Base, a.Short = i.Reg(), short
	case belowStack:
		a.Disp = -int64(a.Size)
	case inNewFrame:
		a.Size *= i.nesting() + 1
		a.Disp, a.Inexact = -int64(a.Size), i.nesting() > 0
	case inOuterFrames:
		a.Size *= i.nesting() - 1
		a.Disp, a.Inexact = -int64(a.Size), true
	}
	return a
}

// fillAddress reads the ModRM and SIB bytes and the displacement.
func (i *Inst) fillAddress(a *Access, m memoryOperand) {
	a.Base, a.Disp, a.RIPRelative = NoRegister, int64(i.Disp), i.RIPRelative()
	if base, ok := i.Base(); ok {
		a.Base = base
	}
	if i.DispLen == 1 {
		a.Disp *= int64(m.dispScale)
	}
	if m.use&afterPop != 0 && a.Base == rsp {
		a.Disp += int64(a.Size)
	}
	if i.ModRM&7 != rmSIB {
		return
	}
	index := i.SIB>>3&7 | (i.REX&REXX)<<2
	if a.Gather {
		index |= i.Vector.Register & 16
	} else if index == rsp { // means none
		return
	}
	a.Index, a.Scale = index, 1<<(i.SIB>>6)
}

// nesting returns the second immediate of enter.
func (i *Inst) nesting() uint16 { return uint16(i.Imm>>16) & 31 }
