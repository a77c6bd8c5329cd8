//go:build zydis && cgo

package main

import (
	"fmt"
	"math/bits"
	"strings"
)

// registers is a set, laid out like x86.Registers.
type registers uint64

const (
	rax registers = 1 << iota
	rcx
	rdx
	rbx
	rsp
	rbp
	rsi
	rdi

	vector0 registers = 1 << 16
	mask0   registers = 1 << 48
	x87     registers = 1 << 56
	flags   registers = 1 << 57

	allGeneral = vector0 - 1
	lowVectors = vector0<<16 - vector0
	allVectors = mask0 - vector0
	allMasks   = x87 - mask0
)

var fieldNames = map[int]string{
	inReg: "regField", inRM: "rmField", inOpcode: "opcodeField",
	inVVVV: "vvvvField", inImmediate: "immediateField", inMask: "maskField",
}

// formOf returns the source of an x86.form.
func formOf(in *instruction) string {
	var reads, writes registers
	if in.testsFlags {
		reads |= flags
	}
	if in.changesFlags {
		writes |= flags
	}
	var operands, memory []string
	for _, r := range in.registers {
		if r.register == 0 || r.encoding == inMask && !in.masked {
			continue
		}
		r.read = r.read || r.written && keepsSome(in, r)
		if field, named := fieldNames[r.encoding]; named && r.register != x87 {
			operands = append(operands, "{"+field+", "+bankOf(r)+", "+useOf(r.operand)+"}")
			continue
		}
		if r.read {
			reads |= r.register
		}
		if r.written {
			writes |= r.register
		}
	}
	for _, m := range in.memory {
		memory = append(memory, memorySource(m))
	}
	return fmt.Sprintf("{%#x, %#x, %s, %s}", reads, writes, slice("registerOperand", operands), slice("memoryOperand", memory))
}

// keepsSome reports whether some of a destination's old value can survive.
func keepsSome(in *instruction, r registerOperand) bool {
	switch {
	case r.mayKeep:
		return true
	case r.bytes == 0: // added by a correction, which says all
		return false
	case r.register&allGeneral != 0:
		return r.bytes < 4
	case r.register&allVectors != 0:
		return in.legacy && r.bytes < 16
	default:
		return r.register == x87 // one register of the eight
	}
}

func bankOf(r registerOperand) string {
	switch {
	case r.register&allGeneral != 0 && r.bytes == 1:
		return "byteBank"
	case r.register&allGeneral != 0:
		return "generalBank"
	case r.register&allVectors != 0 && r.group:
		return "vectorQuadBank"
	case r.register&allVectors != 0:
		return "vectorBank"
	case r.group:
		return "maskPairBank"
	default:
		return "maskBank"
	}
}

func memorySource(m memoryOperand) string {
	place := m.place
	if place == "" {
		place = placeOf(m)
	}
	base, scale := bits.TrailingZeros64(uint64(m.base)), 0
	switch place {
	case "atModRM":
		base, scale = 0, m.displacement
	case "atImmediate", "atRegField":
		base = 0
	}
	return fmt.Sprintf("{%s, %d, %d, %d, %s}", place, base, scale, m.bytes, useOf(m.operand))
}

func placeOf(m memoryOperand) string {
	switch {
	case m.encoding == inRM:
		return "atModRM"
	case m.encoding != inNoField:
		return "atImmediate"
	case m.base == rsp && m.written:
		return "belowStack"
	case m.base == rsp, m.base == rbp:
		return "atStack"
	case m.inES:
		return "atDestination"
	default:
		return "atSource"
	}
}

func useOf(o operand) string {
	var uses []string
	if o.read {
		uses = append(uses, "read")
	}
	if o.written {
		uses = append(uses, "written")
	}
	if uses = append(uses, o.traits...); len(uses) == 0 {
		return "0"
	}
	return strings.Join(uses, "|")
}

func slice(element string, sources []string) string {
	if len(sources) == 0 {
		return "nil"
	}
	return "[]" + element + "{" + strings.Join(sources, ", ") + "}"
}
