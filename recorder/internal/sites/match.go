package sites

import (
	"bytes"

	"github.com/reprise-faas/reprise/internal/x86"
)

// escape is the first opcode byte of every kind of site.
const escape = 0x0f

// matches returns, in order, the positions in code where the opcode of a site
// stands, whether or not an instruction starts there.
func (f *file) matches() []int {
	var matches []int
	for _, s := range f.code {
		code := f.image[:s.end]
		for position := s.start; ; position++ {
			distance := bytes.IndexByte(code[position:], escape)
			if distance < 0 {
				break
			}
			position += distance
			if opcodeKind(code[position+1:]) != 0 {
				matches = append(matches, position)
			}
		}
	}
	return matches
}

// opcodeKind returns the kind of site that the bytes after an escape stand
// for when there are no prefixes, or zero.
func opcodeKind(code []byte) Kind {
	if len(code) == 0 {
		return 0
	}
	var modRM byte
	if len(code) > 1 {
		modRM = code[1]
	}
	switch opcode := code[0]; {
	case opcode == 0x05:
		return Syscall
	case opcode == 0xa2:
		return CPUID
	case opcode == 0x31:
		return RDTSC
	case opcode == 0x01 && modRM == 0xf9:
		return RDTSCP
	case opcode == 0x01 && modRM == 0xd0:
		return XGETBV
	case opcode == 0xc7 && modRM&^7 == 0xf0:
		return RDRAND
	case opcode == 0xc7 && modRM&^7 == 0xf8:
		return RDSEED
	case opcode == 0xae && modRM == 0x64: // with a SIB byte and a short displacement
		return XSAVE
	default:
		return 0
	}
}

// classify returns the site that an instruction at position is, if any.
func classify(inst *x86.Inst, position int) (Site, bool) {
	if inst.Encoding != x86.Legacy || inst.Map != x86.Map0F || inst.Prefixes&x86.Lock != 0 {
		return Site{}, false
	}
	site := Site{Offset: uint64(position), Kind: opcodeKind([]byte{inst.Opcode, inst.ModRM}), Length: inst.Len}
	switch {
	case site.Kind == RDSEED && inst.Prefixes&x86.Rep != 0:
		site.Kind = RDPID
	case inst.HasModRM && inst.Prefixes&(x86.Rep|x86.RepNE) != 0:
		return Site{}, false // the prefix selects another instruction, such as senduipi
	}
	return site, site.Kind != 0
}

// siteAt returns the site whose opcode is a match, if a trace has reached one
// and the bytes are not also part of another instruction.
func (t *tracer) siteAt(match int) (site Site, ok bool) {
	if !t.covered.has(match) {
		return Site{}, false
	}
	for position := max(match-x86.MaxLen+1, t.codeAt(match).start); position <= match; position++ {
		if !t.starts.has(position) {
			continue
		}
		if inst := t.tracedAt(position); position+int(inst.Len) > match {
			site, ok = classify(&inst, position)
			return site, ok && position+int(inst.OpcodeOffset) == match+1
		}
	}
	return Site{}, false
}
