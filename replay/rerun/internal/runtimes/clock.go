//go:build linux && amd64

package runtimes

import (
	"encoding/binary"
	"iter"

	"github.com/go-delve/delve/pkg/dwarf/frame"
)

// A Frame is the state of a thread as it enters the vDSO.
type Frame struct{ SP, BP uint64 }

// Reader names who reads a clock, in a way that holds across builds. For the monotonic clock it also reports
// whether the program gets to see the reading. It always sees that of the wall clock.
func (p *Process) Reader(at Frame, monotonic bool) (name string, seen bool) {
	switch {
	case at.SP == 0:
	case p.Kind == Go:
		name = p.goReader(at)
	case p.Kind == Python:
		name = p.pythonReader(at)
	case p.Kind == Node && monotonic:
		name = p.nodeReader(at)
	}
	return name, name != "" || !monotonic
}

// A stack reads a page at a time.
type stack struct {
	Memory
	base uint64
	page []byte
}

func (s *stack) word(addr uint64) uint64 {
	if base := addr &^ (pageSize - 1); base != s.base {
		s.base, s.page = base, s.Bytes(base, pageSize)
	}
	if s.page == nil || addr%8 != 0 {
		return 0
	}
	return binary.LittleEndian.Uint64(s.page[addr%pageSize:])
}

// A frameTable says how to leave each function of a file.
type frameTable struct {
	entries frame.FrameDescriptionEntries
	rules   map[uint64]*rule // by return address
}

type rule struct {
	function uint64
	fromBP   bool // the frame is found from that, and not from the stack pointer
	size     uint64
	savedBP  uint64 // its offset in the frame, which is negative; or 0
}

func (f *file) readFrames() *frameTable {
	t := &frameTable{rules: map[uint64]*rule{}}
	defer func() { _ = recover() }() // the parser trusts its input
	if section := f.elf.Section(".eh_frame"); section != nil {
		if data, err := section.Data(); err == nil {
			entries, _ := frame.Parse(data, binary.LittleEndian, 0, 8, section.Addr)
			t.entries = entries.Append(nil) // which sorts them
		}
	}
	return t
}

func (t *frameTable) rule(pc uint64) (r *rule) {
	const bp, sp = 6, 7
	r, known := t.rules[pc]
	if known {
		return r
	}
	defer func() { _, t.rules[pc] = recover(), r }()
	entry, err := t.entries.FDEForPC(pc - 1)
	if err != nil {
		return nil
	}
	state, err := entry.EstablishFrame(pc - 1)
	if err != nil || state.CFA.Rule != frame.RuleCFA || state.CFA.Reg != bp && state.CFA.Reg != sp {
		return nil
	}
	r = &rule{function: entry.Begin(), fromBP: state.CFA.Reg == bp, size: uint64(state.CFA.Offset)}
	if saved := state.Regs[bp]; saved.Rule == frame.RuleOffset {
		r.savedBP = uint64(saved.Offset)
	}
	return r
}

// callers gives the starts of the few functions that have led into the vDSO, the nearest first.
func (p *Process) callers(at Frame) iter.Seq[uint64] {
	const depth = 6
	return func(yield func(uint64) bool) {
		s := stack{Memory: p}
		pc, sp, bp := s.word(at.SP), at.SP+8, at.BP
		for range depth {
			m := p.moduleAt(pc)
			if m == nil {
				return
			}
			r := m.frames().rule(pc - m.bias)
			if r == nil || !yield(m.bias+r.function) {
				return
			}
			if r.fromBP {
				sp = bp
			}
			if sp += r.size; r.savedBP != 0 {
				bp = s.word(sp + r.savedBP)
			}
			pc = s.word(sp - 8)
		}
	}
}

// nameOfCaller returns the first name that a function among the callers has. Names are remembered.
func (p *Process) nameOfCaller(at Frame, nameOf func(function uint64) string) string {
	for function := range p.callers(at) {
		name, known := p.names[function]
		if !known {
			name = nameOf(function)
			p.names[function] = name
		}
		if name != "" {
			return name
		}
	}
	return ""
}
