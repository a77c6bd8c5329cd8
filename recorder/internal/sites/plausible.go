package sites

import "github.com/reprise-faas/reprise/internal/x86"

// outlandish holds the legacy opcodes that programs have no use for. With the
// invalid ones they make up a fifth of all bytes, and most lower-case text, so
// data seldom passes for more than a few instructions.
var outlandish = func() (table [2][256]bool) {
	for _, opcode := range []byte{
		0x6c, 0x6d, 0x6e, 0x6f, 0xe4, 0xe5, 0xe6, 0xe7, 0xec, 0xed, 0xee, 0xef, // port I/O
		0xca, 0xcb, 0xcf, 0xf1, 0xfa, 0xfb, // far returns and interrupts
		0x8c, 0x8e, // segment registers
		0xa0, 0xa1, 0xa2, 0xa3, // 64-bit absolute addresses
		0xc2, 0xc8, 0xd7, 0xe0, 0xe1, // ret n, enter, xlat, loopne, loope
	} {
		table[x86.MapPrimary][opcode] = true
	}
	for _, opcode := range []byte{
		0x00, 0x02, 0x03, 0x06, 0x07, 0x08, 0x09, 0x20, 0x21, 0x22, 0x23, // the kernel's
		0x30, 0x32, 0x34, 0x35, 0x37, 0x78, 0x79, 0xaa,
		0xa0, 0xa1, 0xa8, 0xa9, 0xb2, 0xb4, 0xb5, // segment registers
	} {
		table[x86.Map0F][opcode] = true
	}
	return table
}()

// plausible reports whether a compiler or a programmer might have written inst.
func plausible(inst *x86.Inst) bool {
	const indirectGroup = 0xff
	switch {
	case inst.Encoding != x86.Legacy || inst.Map > x86.Map0F:
		return true
	case outlandish[inst.Map][inst.Opcode]:
		return false
	case inst.Is(x86.MapPrimary, 0) && inst.ModRM == 0: // zeros
		return false
	case inst.Is(x86.MapPrimary, indirectGroup) && (inst.Group() == 3 || inst.Group() == 5): // far
		return false
	case inst.Is(x86.MapPrimary, 0xcd): // int n
		return uint8(inst.Imm) == 0x80 || inst.Imm == 3
	case inst.Prefixes&(x86.Lock|x86.GS) != 0:
		return inst.HasMemoryOperand()
	default:
		return true
	}
}

// isComputedJump reports whether inst may jump by a table. A jump through one
// fixed pointer is a tail call.
func isComputedJump(inst *x86.Inst) bool {
	return inst.Flow == x86.IndirectJump && !inst.RIPRelative()
}

func isNop(inst *x86.Inst) bool {
	return inst.Is(x86.Map0F, 0x1f) ||
		inst.Is(x86.MapPrimary, 0x90) && inst.REX&x86.REXB == 0 && inst.Prefixes&x86.Rep == 0
}

// mayStartFunction reports whether position is aligned or follows the end of
// other code. It screens numbers that happen to equal an address, which would
// otherwise start a trace in the middle of an instruction or a table.
func (t *tracer) mayStartFunction(position int) bool {
	code := t.codeAt(position)
	if code.addressOf(position)%16 == 0 || position == code.start || t.covered.has(position-1) {
		return true
	}
	for start := max(position-x86.MaxLen, code.start); start < position; start++ {
		inst, ok := t.decode(span{start, position})
		if ok && start+int(inst.Len) == position && plausible(&inst) &&
			(!inst.Flow.FallsThrough() || inst.Flow == x86.Call || isNop(&inst)) {
			return true
		}
	}
	return false
}
