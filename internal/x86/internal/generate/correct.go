//go:build zydis && cgo

package main

import (
	"slices"
	"strings"
)

// correct adds what Zydis leaves out, and removes the operands that are encoded
// but not used.
func correct(in *instruction) {
	switch {
	case in.mnemonic == "nop", in.mnemonic == "ud0", in.mnemonic == "ud1":
		in.registers, in.memory = nil, nil
	case classOf(in) == "ClassNop":
		in.eachAccess(func(m *memoryOperand) { m.read, m.written = false, false })
	case classOf(in) == "ClassX87":
		in.uses(x87, x87)
	case in.category == "STRINGOP", in.category == "IOSTRINGOP":
		correctString(in)
	case in.category == "PADLOCK":
		// Of up to five buffers, only the input and the output are kept.
		in.eachAccess(func(m *memoryOperand) { in.uses(m.base, m.base&(rsi|rdi)) })
		in.memory = slices.DeleteFunc(in.memory, func(m memoryOperand) bool { return m.base&(rsi|rdi) == 0 })
		in.mark("inexact")
	case in.masked, strings.Contains(in.mnemonic, "maskmov"), strings.Contains(in.mnemonic, "gather"):
		in.eachAccess(func(m *memoryOperand) { m.read = !m.written }) // what is masked out is not touched
		in.mark("inexact")
	default:
		correctByMnemonic(in)
	}
	in.eachAccess(func(m *memoryOperand) {
		if m.vectorIndex {
			m.traits = append(m.traits, "gathered")
		}
	})
}

func correctString(in *instruction) {
	in.eachAccess(func(m *memoryOperand) { in.uses(m.base, m.base) })
	if in.repeated {
		in.uses(rcx, rcx)
		in.mark("repeated")
	}
}

func correctByMnemonic(in *instruction) {
	const legacyState, extendedState = x87 | lowVectors, x87 | allVectors | allMasks
	switch strings.TrimSuffix(in.mnemonic, "64") {
	case "bsf", "bsr", "rdsspd", "rdsspq":
		in.registers[0].mayKeep = true // if the source is zero, or there is no shadow stack
	case "bt", "btc", "btr", "bts":
		if slices.ContainsFunc(in.registers, func(r registerOperand) bool { return r.encoding == inReg }) {
			in.mark("inexact")
		}
	case "xlat", "tileloadd", "tileloaddt1", "tilestored":
		in.eachAccess(func(m *memoryOperand) { m.bytes = max(m.bytes, 1) })
		in.mark("inexact")
	case "pop":
		if in.memory[0].encoding == inRM {
			in.memory[0].traits = []string{"afterPop"}
		}
	case "enter":
		in.memory[0].place = "inNewFrame"
		outer := memoryOperand{operand: operand{bytes: in.memory[0].bytes, read: true}, base: rbp, place: "inOuterFrames"}
		in.memory = append(in.memory, outer)
	case "movdir64b", "enqcmd", "enqcmds":
		in.memory = append(in.memory[:1], memoryOperand{operand: operand{bytes: 64, written: true}, place: "atRegField"})
	case "clflush", "clflushopt", "clwb":
		in.memory[0].bytes = 1 // the address need not be that of a whole line
	case "clzero":
		in.memory = []memoryOperand{{operand: operand{bytes: 64, written: true}, base: rax}}
		in.mark("inexact")
	case "syscall":
		in.testsFlags = true // they go to r11
	case "vzeroupper":
		in.uses(lowVectors, lowVectors)
	case "vzeroall":
		in.uses(0, lowVectors)
	case "fxsave":
		in.uses(legacyState, 0)
	case "fxrstor":
		in.uses(0, legacyState)
	case "xsave", "xsavec", "xsaveopt", "xsaves":
		in.uses(extendedState, 0)
		in.mark("inexact")
	case "xrstor", "xrstors":
		in.uses(extendedState, extendedState) // edx:eax chooses the parts
		in.mark("inexact")
	}
}

// uses adds registers that no field names.
func (in *instruction) uses(reads, writes registers) {
	in.registers = append(in.registers,
		registerOperand{operand: operand{encoding: inNoField, read: true}, register: reads},
		registerOperand{operand: operand{encoding: inNoField, written: true}, register: writes})
}

// mark gives each access a further value of x86.use.
func (in *instruction) mark(trait string) {
	in.eachAccess(func(m *memoryOperand) { m.traits = append(m.traits, trait) })
}

func (in *instruction) eachAccess(visit func(*memoryOperand)) {
	for n := range in.memory {
		visit(&in.memory[n])
	}
}
