package sites

import "github.com/reprise-faas/reprise/internal/x86"

// movable reports whether an instruction can run in a trampoline.
func movable(inst *x86.Inst) bool {
	if _, isSite := classify(inst, 0); isSite {
		return false
	}
	switch {
	case inst.Flow == x86.Branch:
		return inst.Prefixes&(x86.OperandSize|x86.Lock) == 0 // vendors differ on the first
	case inst.RIPRelative() && inst.Prefixes&x86.AddressSize != 0:
		return false
	case inst.Is(x86.Map0F, 0x1e): // endbr64 must stay where indirect branches land
		return false
	default:
		return inst.Flow == x86.Next
	}
}

func relocatedLen(inst *x86.Inst) int {
	switch inst.Flow {
	case x86.Branch:
		return branchLen
	case x86.Jump:
		return jumpLen
	default:
		return int(inst.Len)
	}
}

// relocate assembles a run anew at the position of its first instruction, with
// every relative operand 32 bits wide. It fails if one no longer reaches.
func (f *file) relocate(run []step) (code []byte, fixups uint64, ok bool) {
	for _, s := range run {
		var field int
		var distance int64
		switch original := f.image[s.position:s.end()]; {
		case s.Flow == x86.Branch:
			field, distance = len(code)+2, s.Imm
			code = append(code, escape, opBranch|s.Opcode&0x0f, 0, 0, 0, 0)
		case s.Flow == x86.Jump:
			field, distance = len(code)+1, s.Imm
			code = append(code, opJump, 0, 0, 0, 0)
		case s.RIPRelative():
			field, distance = len(code)+s.DispOffset(), int64(s.Disp)
			code = append(code, original...)
		default:
			code = append(code, original...)
			continue
		}
		// Distances count from the instruction's end, which widened branches have moved.
		distance -= int64(run[0].position + len(code) - s.end())
		if distance != int64(int32(distance)) {
			return nil, 0, false
		}
		le.PutUint32(code[field:], uint32(distance))
		fixups |= 1 << field
	}
	return code, fixups, true
}
