//go:build linux && amd64

package calls

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// python follows CPython. Its interpreter calls Python functions without calling itself, but it stores
// the address of each bytecode in the frame that runs it. So a call or a return shows as a store to
// another frame than the last.
type python struct {
	pythonLayout
	module      *image.Module
	interpreter uint64 // the address of _PyEval_EvalFrameDefault
	codeType    uint64
	codes       map[uint64]*code
}

// A pythonLayout has the offsets that differ between minor versions.
type pythonLayout struct {
	threadSelf, threadID, threadFrame          int32
	cframeFrame                                int32 // -1 if threadFrame leads straight to the frame
	frameCode, framePrevious, frameOwner       int32
	codeFirstLine, codeFirstTraced, codeBegins uint64
	asciiSize, textSize                        uint64
}

var pythonLayouts = map[uint32]pythonLayout{
	11: {152, 160, 56, 8, 32, 48, 69, 72, 168, 184, 48, 72},
	12: {136, 144, 56, 0, 0, 8, 70, 68, 176, 192, 40, 56},
	13: {152, 160, 72, -1, 0, 8, 70, 68, 184, 200, 40, 56},
}

const (
	objectType, objectSize, typeDealloc, textState = 8, 16, 48, 32
	frameInstruction                               = 56
	codeFlags, codeFile, codeQualifiedName         = 48, 112, 128
	flagsOfGenerators                              = 0x20 | 0x80 | 0x200
	ownedByGenerator, ownedByInterpreter           = 1, 3
	maxCodeSize, maxName                           = 8 << 20, 1024
)

type code struct {
	function    int32
	size        uint64 // of its bytecode
	isGenerator bool
}

func openPython(t *Tracer, m *image.Module) *python {
	interpreter := m.Symbol("_PyEval_EvalFrameDefault")
	if interpreter == 0 {
		return nil
	}
	memory := t.memory()
	layout, ok := pythonLayouts[memory.Uint32(m.Symbol("Py_Version"))>>16&0xff]
	if !ok || m.Symbol("_Py_DecRefShared") != 0 {
		t.stage.Remark("only this Python's native functions are traced; its own take CPython 3.11 to 3.13, not free-threaded")
		return nil
	}
	p := &python{layout, m, interpreter, m.Symbol("PyCode_Type"), map[uint64]*code{}}
	t.taps.tapFreeing(m, memory.Uint64(p.codeType+typeDealloc), rdi)
	t.taps.special[entrance{m, interpreter}] = func(function int32) *translate.Tap {
		caller := translate.Field(rdi, p.threadFrame)
		if p.cframeFrame >= 0 {
			caller = caller.Field(p.cframeFrame)
		}
		return newTap(interprets, function, translate.Register(rsi), translate.Field(rsi, p.frameCode), translate.Field(rsi, p.frameOwner), caller)
	}
	return p
}

func (p *python) tap(within image.Function, inst *x86.Inst) *translate.Tap {
	const opStore = 0x89
	base, ok := inst.Base()
	if within.Start != p.interpreter && !within.Fragment || !ok || base == rsp || inst.Disp != frameInstruction ||
		!inst.Is(x86.MapPrimary, opStore) || inst.REX&x86.REXW == 0 {
		return nil
	}
	// The first store to a frame may be that which fills it in. A sparse tap gives the second too.
	return &translate.Tap{Sparse: true, Note: uint64(runsBytecode), Values: []translate.Operand{
		translate.Register(base), translate.Field(base, p.frameCode), translate.Field(base, p.frameOwner),
		translate.Field(base, p.framePrevious), translate.Register(inst.Reg()),
	}}
}

// interpret is for an entry into the interpreter.
func (p *python) interpret(t *Tracer, function int32, values []uint64) {
	sp, frame, addr, owner, caller := values[0], values[1], values[2], uint8(values[3]), values[4]
	// A function has returned before its variables are freed, and that may run others.
	l := t.lane
	if i := l.findScript(caller); i >= 0 {
		t.truncateScripts(i + 1)
	} else if s := len(l.scripts); s > 0 && l.scripts[s-1].others > 0 && int(l.scripts[s-1].others) <= len(l.natives) {
		// From 3.12 on, each entry has a frame of its own on the native stack, below those that it runs.
		entry := l.scripts[s-1].others
		for caller > sp && int64(caller) < l.natives[entry-1].place && s > 0 && l.scripts[s-1].others == entry {
			s--
		}
		t.truncateScripts(s)
	}
	t.enter(sp, function)
	if c := p.code(t, addr); c != nil && (!c.isGenerator || owner == ownedByGenerator) {
		t.enterScript(int64(frame), c.function)
	}
}

func (p *python) runBytecode(t *Tracer, now uint64, values []uint64) {
	frame, addr, owner, caller := values[0], values[1], uint8(values[2]), values[3]
	l, offset := t.lane, values[4]-addr-p.codeBegins
	s := len(l.scripts)
	if s > 0 && l.scripts[s-1].place == int64(frame) || offset >= maxCodeSize {
		return
	}
	if s == 0 || l.scripts[s-1].place != int64(caller) {
		if i := l.findScript(frame); i >= 0 {
			t.advance(now)
			t.truncateScripts(i + 1)
			return
		}
	}
	// The call of a generator function runs only far enough to make the generator.
	if c := p.code(t, addr); c != nil && offset < c.size && owner != ownedByInterpreter &&
		(!c.isGenerator || owner == ownedByGenerator && offset > 0) {
		t.advance(now)
		t.enterScript(int64(frame), c.function)
	}
}

func (l *Lane) findScript(place uint64) int {
	for i := len(l.scripts) - 1; i >= 0; i-- {
		if l.scripts[i].place == int64(place) {
			return i
		}
	}
	return -1
}

func (p *python) forget(addr uint64) { delete(p.codes, addr) }

// code returns nil unless there is a code object at an address, and it is one of the program's.
func (p *python) code(t *Tracer, addr uint64) *code {
	if c, known := p.codes[addr]; known {
		return c
	}
	m := t.memory()
	if m.Uint64(addr+objectType) != p.codeType {
		return nil
	}
	var c *code
	if size := m.Uint64(addr + objectSize); uint64(m.Uint32(addr+p.codeFirstTraced)) < size { // or it is the interpreter's own
		c = &code{size: 2 * size, isGenerator: m.Uint32(addr+codeFlags)&flagsOfGenerators != 0, function: t.Intern(Function{
			Name: p.text(m, m.Uint64(addr+codeQualifiedName)), Language: Python,
			File: p.text(m, m.Uint64(addr+codeFile)), Line: int(m.Uint32(addr + p.codeFirstLine)),
		})}
	}
	p.codes[addr] = c
	return c
}

func (p *python) text(m *timeline.Memory, object uint64) string {
	const compact, ascii = 1 << 5, 1 << 6
	state, data := m.Uint8(object+textState), object+p.textSize
	if state&compact == 0 {
		data = m.Uint64(data)
	} else if state&ascii != 0 {
		data = object + p.asciiSize
	}
	return decodeText(m, data, m.Uint64(object+objectSize), min(int(state>>2&7), 4), maxName)
}

// decodeText reads characters that have some bytes each.
func decodeText(m *timeline.Memory, addr, length uint64, width, most int) string {
	var text strings.Builder
	for unit := range slices.Chunk(m.Bytes(addr, int(min(length, uint64(most)))*width), max(width, 1)) {
		var wide [4]byte
		copy(wide[:], unit)
		text.WriteRune(rune(binary.LittleEndian.Uint32(wide[:])))
	}
	return text.String()
}

// withinInterpreter returns how many native frames the innermost Python function has called.
func (p *python) withinInterpreter(frames []image.Frame) int {
	return max(slices.IndexFunc(frames, func(f image.Frame) bool {
		function, _ := f.Module.FunctionAt(f.PC)
		return function.Start == p.interpreter
	}), 0)
}

// assume gives a lane the Python frames that its thread has at the start.
func (p *python) assume(t *Tracer, m *timeline.Memory, thread uint32, r *executor.Registers) {
	frame := m.Uint64(p.threadState(m, thread, r) + uint64(p.threadFrame))
	if p.cframeFrame >= 0 {
		frame = m.Uint64(frame + uint64(p.cframeFrame))
	}
	var frames []uint64
	for ; frame != 0 && len(frames) < 4*MaxDepth; frame = m.Uint64(frame + uint64(p.framePrevious)) {
		frames = append(frames, frame)
	}
	t.assuming = true
	for _, frame := range slices.Backward(frames) {
		if c := p.code(t, m.Uint64(frame+uint64(p.frameCode))); c != nil && m.Uint8(frame+uint64(p.frameOwner)) != ownedByInterpreter {
			t.enterScript(int64(frame), c.function)
			// It is not known in which native frame it runs. It ends when its caller is seen to go on.
			t.lane.scripts[len(t.lane.scripts)-1].others = 0
		}
	}
	t.assuming = false
}

// threadState finds a thread's, or returns 0. The interpreter always has it in a register or on the stack.
func (p *python) threadState(m *timeline.Memory, thread uint32, r *executor.Registers) uint64 {
	const searched = 4096
	for i := range uint64(searched) {
		state := m.Uint64(r[rsp] + 8*i)
		if i < recording.RIP && p.isState(m, r[i], thread, r) {
			return r[i]
		} else if p.isState(m, state, thread, r) {
			return state
		}
	}
	return 0
}

func (p *python) isState(m *timeline.Memory, addr uint64, thread uint32, r *executor.Registers) bool {
	// A keyframe need not have the segment bases of a thread that waits.
	return addr%8 == 0 && m.Uint64(addr+uint64(p.threadID)) == uint64(thread) &&
		(r[recording.FSBase] == 0 || m.Uint64(addr+uint64(p.threadSelf)) == r[recording.FSBase])
}
