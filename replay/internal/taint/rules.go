//go:build linux && amd64

package taint

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

const rcx, rsp, rsi, rdi = 1, 4, 6, 7

// A rule says how one instruction passes a secret on, and how it may give it away.
type rule struct {
	pc               uint64
	sources, targets x86.Registers
	addresses        x86.Registers // that choose a place in memory
	decides          x86.Registers // that choose the next instruction
	flow             x86.Flow
	copies           bool // byte for byte
	ignored          bool
	gathersLanes     bool // it takes a bit from each lane of a vector, as after a comparison
	findsBit         bool
	searches         bool // it repeats until what it compares differs, or is the same
}

type rules struct{ each []rule }

func rulesOf(b translate.Block) *rules {
	r := new(rules)
	for pc, inst := range b.Instructions() {
		r.each = append(r.each, ruleOf(pc, &inst))
	}
	return r
}

func ruleOf(pc uint64, inst *x86.Inst) rule {
	u, _ := inst.Usage()
	r := rule{pc: pc, sources: u.Reads &^ x86.General(rsp), targets: u.Writes &^ x86.General(rsp), flow: inst.Flow}
	for _, a := range u.Accesses() {
		if r.addresses |= x86.General(a.Base); a.Gather {
			r.addresses |= x86.Vector(a.Index)
		} else {
			r.addresses |= x86.General(a.Index)
		}
		if a.Repeated {
			r.decides, r.searches = x86.General(rcx), u.Writes&x86.Flags != 0
		}
	}
	isAlone := !inst.HasMemoryOperand() && inst.HasModRM && inst.ImmLen == 0 && bits.OnesCount64(uint64(r.sources&^x86.Flags)) == 1
	name := strings.TrimPrefix(u.Mnemonic, "v")
	r.gathersLanes = strings.Contains(name, "movmsk") || strings.HasPrefix(name, "kmov") || name == "ptest"
	r.findsBit = slices.Contains([]string{"bsf", "bsr", "tzcnt", "lzcnt", "popcnt"}, name)
	switch {
	case inst.Flow == x86.Branch, inst.Flow == x86.Loop, inst.Flow == x86.IndirectJump, inst.Flow == x86.IndirectCall:
		r.decides, r.sources = r.sources&^r.addresses, 0
	case name == "pcmpistri", name == "pcmpestri":
		r.decides, r.searches = r.sources&^r.addresses, true
	case r.findsBit && !inst.HasMemoryOperand(): // bsf keeps its destination if it finds none
		r.sources = x86.General(inst.RM())
	case name == "zeroall":
		r.sources = 0
	// What is saved and restored wholesale comes back to where it was.
	case name == "zeroupper", u.Class == x86.ClassNop, u.Class == x86.ClassSystem:
		r.ignored = true
	case u.Class == x86.ClassString:
		r.targets &^= x86.General(rcx) | x86.General(rsi) | x86.General(rdi)
		r.copies = strings.HasPrefix(name, "movs")
	case isAlone && cancels(name):
		r.sources &= x86.Flags
	// A register's lowest byte is as good as all of it, to code that writes just that.
	case strings.HasPrefix(name, "set"), inst.Is(x86.MapPrimary, 0x88), inst.Is(x86.MapPrimary, 0x8a), inst.Is(x86.MapPrimary, 0xb0|inst.Opcode&7):
		r.sources &^= r.targets
	default:
		r.copies = copies(name) && inst.Vector.Mask == 0
	}
	return r
}

// cancels reports whether an operation on a register and itself gives the same whatever that holds.
func cancels(name string) bool {
	return slices.ContainsFunc([]string{"xor", "pxor", "kxor", "kxnor", "sub", "psub", "sbb", "pcmpeq", "pcmpgt"}, func(start string) bool {
		return strings.HasPrefix(name, start)
	})
}

// copies reports whether each byte of a result comes from the same byte of its sources.
func copies(name string) bool {
	return slices.Contains([]string{"mov", "movzx", "movd", "movq", "movups", "movupd", "movaps", "movapd", "lddqu", "push", "pop"}, name) ||
		slices.Contains([]string{"pcmpeqb", "pcmpgtb", "pminub", "pmaxub", "pand", "pandn", "por", "pxor", "paddb", "psubb"}, name) ||
		strings.HasPrefix(name, "movdq") || strings.HasPrefix(name, "movnt")
}
