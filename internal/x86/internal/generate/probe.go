//go:build zydis && cgo

package main

import "strings"

// A probe is one combination of the fields that can select an instruction.
type probe struct {
	encoding, opcodeMap, opcode, suffix    byte
	operandSize, repeat, lock, addressSize byte
	w, b, memory, reg, rm                  byte
	length, broadcast, masking             byte
}

const (
	legacy = iota
	vex
	evex
	xop
)

// A field is a part of a probe, under the name that package x86 has for it.
type field struct {
	name   string
	value  *byte
	values int
	// matters says, from the earlier fields, whether this one is worth trying.
	matters func() bool
}

// fields lists the parts of p in the order in which the trees test them.
func (p *probe) fields() []field {
	always := func() bool { return true }
	isLegacy := func() bool { return p.encoding == legacy }
	isEVEX := func() bool { return p.encoding == evex }
	isPrimary := func(opcode byte) bool { return isLegacy() && p.opcodeMap == 0 && p.opcode == opcode }
	return []field{
		{"byEncoding", &p.encoding, 4, always},
		{"byMap", &p.opcodeMap, 11, always},
		{"byOpcode", &p.opcode, 256, p.mapExists},
		{"byMemory", &p.memory, 2, p.mapExists},
		{"byRepeat", &p.repeat, 3, p.mapExists},
		{"byOperandSize", &p.operandSize, 2, func() bool { return isLegacy() || p.repeat == 0 }},
		{"byReg", &p.reg, 8, func() bool { return p.mapExists() && !p.is3DNow() }},
		{"byRM", &p.rm, 8, func() bool { return p.mapExists() && !p.is3DNow() && p.memory == 0 && p.encoding <= vex }},
		{"bySuffix", &p.suffix, 256, p.is3DNow},
		{"byLock", &p.lock, 2, isLegacy},
		{"byAddressSize", &p.addressSize, 2, func() bool { return isPrimary(0xe3) }}, // jecxz
		{"byB", &p.b, 2, func() bool { return isPrimary(0x90) }},                     // xchg r8, rax
		{"byW", &p.w, 2, always},
		{"byLength", &p.length, 4, func() bool { return !isLegacy() }},
		{"byBroadcast", &p.broadcast, 2, isEVEX},
		{"byMasking", &p.masking, 4, isEVEX},
	}
}

func (p *probe) is3DNow() bool { return p.encoding == legacy && p.opcodeMap == 1 && p.opcode == 0x0f }

func (p *probe) mapExists() bool {
	m := p.opcodeMap
	switch p.encoding {
	case legacy:
		return m <= 3
	case vex:
		return m >= 1 && m <= 3
	case evex:
		return m >= 1 && m <= 6 && m != 4
	default:
		return m >= 8
	}
}

// opcodeExists rules out the bytes that Zydis would take for a prefix or an escape.
func (p *probe) opcodeExists() bool {
	notOpcodes := [...]string{
		0: "\x0f\x26\x2e\x36\x3e@ABCDEFGHIJKLMNO\x62\x64\x65\x66\x67\xc4\xc5\xf0\xf2\xf3",
		1: "\x38\x3a",
	}
	if p.encoding == legacy && p.opcodeMap <= 1 {
		return strings.IndexByte(notOpcodes[p.opcodeMap], p.opcode) < 0
	}
	return p.mapExists()
}

// ask returns what p encodes, or nil.
func (p *probe) ask(z *zydis) *instruction {
	if !p.opcodeExists() || p.encoding != evex && p.length > 1 {
		return nil
	}
	in := z.decode(p.encode(0))
	if in == nil && p.encoding != legacy {
		// An unused vvvv must be 0, but some instructions want all registers to differ.
		other := byte(1)
		for other == p.reg || other == p.rmRegister() {
			other++
		}
		in = z.decode(p.encode(other))
	}
	return in
}

func (p *probe) rmRegister() byte {
	if p.encoding > vex {
		return p.reg ^ 1
	}
	return p.rm
}

func (p *probe) encode(vvvv byte) []byte {
	code := append(p.lead(vvvv), p.opcode)
	if p.memory == 1 {
		// [rbx + r12 + 1]. A gather needs the SIB byte, and an index that is none of its
		// other operands. What becomes of the 1 shows how EVEX scales it.
		code = append(code, 0x44|p.reg<<3, 0x23, 1)
	} else {
		code = append(code, 0xc0|p.reg<<3|p.rmRegister())
	}
	return append(code, p.suffix, 0, 0, 0, 0, 0, 0, 0)
}

// lead returns the bytes before the opcode.
func (p *probe) lead(vvvv byte) []byte {
	if p.encoding == legacy {
		return p.legacyLead()
	}
	implied := p.operandSize
	if p.repeat != 0 {
		implied = 1 + p.repeat
	}
	first := 0xe0&^(p.memory<<6) | p.opcodeMap
	second := p.w<<7 | ^vvvv&15<<3 | implied
	switch p.encoding {
	case vex:
		return []byte{0xc4, first, second | p.length<<2}
	case xop:
		return []byte{0x8f, first, second | p.length<<2}
	default:
		return []byte{0x62, first | 0x10, second | 4, p.masking>>1<<7 | p.length<<5 | p.broadcast<<4 | 8 | p.masking&1}
	}
}

func (p *probe) legacyLead() []byte {
	lead := [2]string{"", "\xf0"}[p.lock] + [2]string{"", "\x67"}[p.addressSize] +
		[2]string{"", "\x66"}[p.operandSize] + [3]string{"", "\xf3", "\xf2"}[p.repeat]
	rex := 0x40 | p.w<<3 | p.b
	return append(append([]byte(lead), rex), [4]string{"", "\x0f", "\x0f\x38", "\x0f\x3a"}[p.opcodeMap]...)
}
