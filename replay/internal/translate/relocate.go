//go:build linux && amd64

package translate

import "github.com/reprise-faas/reprise/internal/x86"

const modRMRegField = 0x38

// relocate copies an instruction. The cache is too far from the guest's data for a displacement.
func (c *compiler) relocate(inst *x86.Inst, source []byte) {
	if inst.Is(x86.MapPrimary, 0xfc) || inst.Is(x86.MapPrimary, 0xfd) { // cld, std
		c.backwards = inst.Opcode == 0xfd
	}
	if !inst.RIPRelative() {
		c.bytes(source...)
		return
	}
	target := inst.RIPTarget(c.pc)
	head, field, immediate := source[:inst.DispOffset()-1], inst.ModRM&modRMRegField, source[inst.ImmOffset():]
	switch roomToGrow := inst.Len < x86.MaxLen; {
	case inst.Is(x86.MapPrimary, opLea[0]) && inst.REX&x86.REXW != 0:
		c.constant(reg(inst.Reg()), target)
	case fits(target) && inst.REX&x86.REXX == 0 && roomToGrow:
		c.bytes(head...)
		c.bytes(field|rmSIB, sibAbsolute)
		c.word(uint32(target))
		c.bytes(immediate...)
	default:
		base := unusedBase(inst, source)
		c.borrowInBody(base)
		c.constant(base, target)
		c.bytes(head...)
		c.bytes(modDisp8|field|byte(base&7), 0)
		c.bytes(immediate...)
		c.restore(base)
	}
}

// unusedBase returns a register that the instruction can name as it is prefixed, and does not use.
// None that has a memory operand uses any of these three without naming it.
func unusedBase(inst *x86.Inst, source []byte) reg {
	second := noReg
	if inst.Encoding == x86.EVEX {
		second = reg(^source[inst.OpcodeOffset-2] >> 3)
	} else if inst.Encoding != x86.Legacy {
		second = reg(^source[inst.OpcodeOffset-1] >> 3)
	}
	base := rbp
	for _, r := range []reg{rsi, rdi} {
		if r != reg(inst.Group()) && (inst.Encoding == x86.Legacy || r != second&7) {
			base = r
		}
	}
	if inst.REX&x86.REXB != 0 {
		base += extended
	}
	return base
}

// loadTarget puts that of an indirect jump or call into rax.
func (c *compiler) loadTarget(inst *x86.Inst, source []byte) {
	c.borrowInBody(rax, rcx)
	if inst.RIPRelative() {
		c.constant(rax, inst.RIPTarget(c.pc))
	}
	if inst.Prefixes&x86.FS != 0 {
		c.bytes(prefixFS)
	} else if inst.Prefixes&x86.GS != 0 {
		c.bytes(prefixGS)
	}
	if inst.RIPRelative() {
		c.load(rax, at(rax, 0))
		return
	}
	if inst.Prefixes&x86.AddressSize != 0 {
		c.bytes(prefixAddressSize)
	}
	c.bytes(rexW|inst.REX&(x86.REXX|x86.REXB), opLoad[0], inst.ModRM&^modRMRegField)
	c.bytes(source[inst.OpcodeOffset+2:]...)
}
