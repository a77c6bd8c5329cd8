//go:build linux && amd64

package image

import (
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/reprise-faas/reprise/replay/internal/player"
)

// DWARF's numbers for rbp and rsp.
const dwarfBP, dwarfSP = 6, 7

// A Space finds the modules of a guest that loads and unloads them as it runs.
type Space struct {
	library *Library
	guest   *player.Guest
	modules []*Module
}

// Space returns that of a guest.
func (l *Library) Space(g *player.Guest) *Space { return &Space{library: l, guest: g} }

// Modules returns those that are mapped now. One that has been returned before is the same pointer.
func (s *Space) Modules() []*Module {
	modules := s.library.Modules(s.guest)
	for i, m := range modules {
		if k := slices.IndexFunc(s.modules, func(old *Module) bool { return *old == *m }); k >= 0 {
			modules[i] = s.modules[k]
		}
	}
	s.modules = modules
	return modules
}

// ModuleAt returns nil for code that comes from no file.
func (s *Space) ModuleAt(addr uint64) *Module {
	name := s.guest.MappingAt(addr).File
	holds := func(m *Module) bool { return m.Holds(addr) && (name == "" || m.File == s.library.files[name]) }
	i := slices.IndexFunc(s.modules, holds)
	if i < 0 && name != "" {
		i = slices.IndexFunc(s.Modules(), holds)
	}
	if i < 0 {
		return nil
	}
	return s.modules[i]
}

// A Frame is a call that has not returned.
type Frame struct {
	Module *Module
	PC     uint64 // within its function
	SP     uint64 // where its return address lies
}

// Unwind returns the calls that lead to an instruction, the innermost first. It follows frame pointers
// through code that has no unwind information.
func (s *Space) Unwind(word func(addr uint64) uint64, pc, sp, bp uint64) (frames []Frame) {
	const most = 1024
	for len(frames) < most {
		m := s.ModuleAt(pc)
		top, callersBP, ok := m.unwind(word, pc, sp, bp)
		switch {
		case ok:
		case len(frames) == 0 && s.isCode(word(sp)): // a leaf with no frame
			top, callersBP = sp, bp
		default:
			top, callersBP = bp+8, word(bp)
		}
		if top-sp > 1<<30 && (m == nil || !m.IsGo()) { // whose chain of frames leads from one stack to another
			break
		} else if m != nil {
			frames = append(frames, Frame{m, pc, top})
		}
		// A call may be the last instruction of its function.
		if pc, sp, bp = word(top)-1, top+8, callersBP; pc+1 == 0 {
			break
		}
	}
	return frames
}

func (s *Space) isCode(addr uint64) bool {
	m := s.ModuleAt(addr)
	if m == nil {
		return false
	}
	_, ok := m.FunctionAt(addr)
	return ok
}

// unwind returns where a frame's return address lies.
func (m *Module) unwind(word func(uint64) uint64, pc, sp, bp uint64) (top, callersBP uint64, ok bool) {
	if m == nil {
		return 0, 0, false
	}
	defer ignoreDamage()
	entry, err := m.frames().FDEForPC(pc - m.Bias)
	if err != nil {
		return 0, 0, false
	}
	rules, err := entry.EstablishFrame(pc - m.Bias)
	if err != nil || rules.CFA.Rule != frame.RuleCFA || rules.CFA.Reg != dwarfSP && rules.CFA.Reg != dwarfBP {
		return 0, 0, false
	}
	if rules.CFA.Reg == dwarfBP {
		sp = bp
	}
	base := sp + uint64(rules.CFA.Offset)
	if rule := rules.Regs[dwarfBP]; rule.Rule == frame.RuleOffset {
		bp = word(base + uint64(rule.Offset))
	}
	return base - 8, bp, true
}
