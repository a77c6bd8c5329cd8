package x86

import (
	"fmt"
	"iter"
	"math/bits"
	"strings"
)

// Registers is a set of registers, each taken as a whole: ah stands for rax,
// and xmm0 for zmm0. It leaves out rip, mxcsr, and the segment, tile and system
// registers. Sets combine with the bitwise operators.
type Registers uint64

// The bit at which each kind of register begins.
const (
	firstGeneral = 0
	firstVector  = 16
	firstMask    = 48
	x87Bit       = 56
	flagsBit     = 57
)

// The kinds of register.
const (
	AllGeneral Registers = (1<<16 - 1) << firstGeneral
	AllVector  Registers = (1<<32 - 1) << firstVector
	AllMask    Registers = (1<<8 - 1) << firstMask
	X87        Registers = 1 << x87Bit // the x87 and MMX registers, with the control and status words
	Flags      Registers = 1 << flagsBit
)

// NoRegister stands for the base or index that an address lacks.
const NoRegister = 0xff

const rsp = 4

// General returns the set of one general register, which is empty for NoRegister.
func General(n uint8) Registers { return 1 << firstGeneral << n & AllGeneral }

// Vector returns the set of one vector register.
func Vector(n uint8) Registers { return 1 << firstVector << n & AllVector }

// Mask returns the set of one mask register.
func Mask(n uint8) Registers { return 1 << firstMask << n & AllMask }

// HasGeneral reports whether r holds general register n.
func (r Registers) HasGeneral(n uint8) bool { return r&General(n) != 0 }

// HasVector reports whether r holds vector register n.
func (r Registers) HasVector(n uint8) bool { return r&Vector(n) != 0 }

// HasMask reports whether r holds mask register n.
func (r Registers) HasMask(n uint8) bool { return r&Mask(n) != 0 }

// Bits yields the position in the set of each member, which is below 64 and so
// can index an array.
func (r Registers) Bits() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(r); rest != 0 && yield(bits.TrailingZeros64(rest)); {
			rest &= rest - 1
		}
	}
}

// String lists the members, as in "rax r8 v0 k1 x87 flags".
func (r Registers) String() string {
	var names []string
	for bit := range r.Bits() {
		names = append(names, registerName(bit))
	}
	return strings.Join(names, " ")
}

func registerName(bit int) string {
	switch {
	case bit < 8:
		return [...]string{"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"}[bit]
	case bit < firstVector:
		return fmt.Sprint("r", bit)
	case bit < firstMask:
		return fmt.Sprint("v", bit-firstVector)
	case bit < x87Bit:
		return fmt.Sprint("k", bit-firstMask)
	case bit == x87Bit:
		return "x87"
	case bit == flagsBit:
		return "flags"
	default:
		return fmt.Sprint("bit", bit)
	}
}
