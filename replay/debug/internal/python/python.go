//go:build linux && amd64

// Package python debugs CPython from outside the exact replay. It needs only the symbols that every
// build exports.
//
// Before each bytecode, the interpreter stores its address in the frame. Every store of a register at
// that offset is tapped, with the value that it replaces. The two addresses tell whether a line begins,
// by the rule that sys.settrace has. Stacks and values are read from memory. Only expressions run
// Python code, in a diversion.
package python

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/diversion"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A Program is a Python process.
type Program struct {
	program.View
	layout
	runtime *image.Module

	codes      map[codeIdentity]*code
	users      map[string]bool // by path, for all that were seen
	doubts     map[uint64]int  // by tapped store: how often it was not a frame's, or -1 once it was
	diversions []*diversion.Diversion
}

// Open returns nil if the process is not Python's.
func Open(v program.View) (program.Program, error) {
	runtime := image.Defining(v.Modules, "PyInterpreterState_ThreadHead")
	if runtime == nil {
		return nil, nil
	}
	const supported = "Python 3.11 to 3.13"
	if runtime.Symbol("Py_Version") == 0 {
		return nil, &program.UnsupportedError{Runtime: "a Python before 3.11", Supported: supported}
	}
	version := v.Cursor.Memory().Uint32(runtime.Symbol("Py_Version"))
	l, ok := layouts[int(version>>16&0xff)]
	name := fmt.Sprintf("Python %d.%d", version>>24, version>>16&0xff)
	if runtime.Symbol("_Py_DecRefShared") != 0 {
		name, ok = "a free-threaded "+name, false
	}
	if !ok {
		return nil, &program.UnsupportedError{Runtime: name, Supported: supported}
	}
	p := &Program{View: v, layout: l, runtime: runtime, codes: map[codeIdentity]*code{}, users: map[string]bool{}, doubts: map[uint64]int{}}
	p.tapInterpreter()
	return p, nil
}

// Close ends the diversions.
func (p *Program) Close() {
	for _, d := range p.diversions {
		d.Close()
	}
	p.diversions = nil
}

var libraryPath = regexp.MustCompile(`^<|/(site|dist)-packages/|/lib(64)?/python3[.\d]*(/|\.zip)|^/usr/(local/)?s?bin/`)

func (p *Program) isUser(path string) bool {
	user, known := p.users[path]
	if !known {
		user = path == "<string>" && !p.Served() && len(p.Texts) == 0 ||
			!libraryPath.MatchString(path) && !program.IsTemplate(path, p.TextPaths())
		p.users[path] = user
	}
	return user
}

// Files returns those of the code that has been seen.
func (p *Program) Files() []string { return slices.Sorted(maps.Keys(p.users)) }

// Text finds none: the interpreter keeps no source.
func (p *Program) Text(string) (string, bool) { return "", false }

// getter does what an exported function does, if that only loads a pointer. It finds fields whose
// offsets patch releases may change.
func (p *Program) getter(m *timeline.Memory, name string, argument uint64) uint64 {
	const opLoad, opLea, opStore, most = 0x8b, 0x8d, 0x89, 16
	var registers [16]uint64
	registers[diversion.RDI] = argument
	for pc, i := p.runtime.Symbol(name), 0; i < most; i++ {
		inst, err := x86.Decode(m.Bytes(pc, x86.MaxLen))
		if err != nil || inst.Flow != x86.Next {
			break
		}
		addr := inst.RIPTarget(pc)
		if base, ok := inst.Base(); ok {
			addr = registers[base] + uint64(inst.Disp)
		}
		switch {
		case inst.Is(x86.MapPrimary, opLoad) && inst.HasMemoryOperand():
			registers[inst.Reg()] = m.Uint64(addr)
		case inst.Is(x86.MapPrimary, opLea):
			registers[inst.Reg()] = addr
		case inst.Is(x86.MapPrimary, opStore) && !inst.HasMemoryOperand():
			registers[inst.RM()] = registers[inst.Reg()]
		}
		pc += uint64(inst.Len)
	}
	return registers[diversion.RAX]
}

// threadState returns a thread's, or 0 if it has none.
func (p *Program) threadState(c *timeline.Cursor, thread uint32) (uint64, error) {
	registers, err := c.Registers(thread)
	m := c.Memory()
	state := p.getter(m, "PyInterpreterState_ThreadHead", p.getter(m, "PyInterpreterState_Main", 0))
	for i := 0; state != 0 && i < program.MaxDepth*16; i++ {
		// A keyframe need not have the segment bases of a thread that waits.
		if self := registers[recording.FSBase]; self == m.Uint64(state+p.threadSelf) || self == 0 && m.Uint64(state+p.threadNativeID) == uint64(thread) {
			return state, err
		}
		state = m.Uint64(state + threadNext)
	}
	return 0, err
}

// Threads puts first one that runs the user's code: the present one, or else the one that got the request.
func (p *Program) Threads() (threads []program.Thread, err error) {
	rank := map[uint64]int{}
	for _, id := range p.Cursor.Guest().Threads() {
		frames, err := p.Stack(uint64(id), 0)
		if err != nil {
			return nil, err
		} else if len(frames) == 0 && id != p.Cursor.Thread() {
			continue
		}
		threads = append(threads, program.Thread{ID: uint64(id), Name: fmt.Sprint("thread ", id)})
		for i, counts := range []bool{
			id == p.Cursor.Thread(), id == p.Events[0].Thread, id == p.Cursor.Thread() && p.Cursor.At().Steps > 0,
			slices.ContainsFunc(frames, func(f program.Frame) bool { return f.User }),
		} {
			if counts {
				rank[uint64(id)] += 1 << i
			}
		}
	}
	slices.SortStableFunc(threads, func(a, b program.Thread) int { return rank[b.ID] - rank[a.ID] })
	return threads, nil
}

func (p *Program) topFrame(m *timeline.Memory, state uint64) uint64 {
	if p.minor < 13 {
		return m.Uint64(m.Uint64(state+p.threadFrame) + p.cframeFrame)
	}
	return m.Uint64(state + p.threadFrame)
}

// Stack returns a thread's Python frames.
func (p *Program) Stack(thread, until uint64) (frames []program.Frame, err error) {
	state, err := p.threadState(p.Cursor, uint32(thread))
	if state == 0 {
		return nil, err
	}
	r := p.reader(p.Cursor.Memory())
	for frame, i := p.topFrame(r.Memory, state), 0; frame != 0 && i < program.MaxDepth; frame, i = r.Uint64(frame+p.framePrevious), i+1 {
		addr := r.Uint64(frame + p.frameCode)
		if c := r.code(addr); c != nil && (p.minor == 11 || r.Uint8(frame+frameOwner) != ownedByCStack) {
			if frames = append(frames, p.describe(r, uint32(thread), frame, addr, c)); frames[len(frames)-1].Key == until {
				break
			}
		}
	}
	return frames, nil
}

func (p *Program) describe(r reader, thread uint32, frame, codeAddr uint64, c *code) program.Frame {
	globals := r.Uint64(frame + p.frameGlobals)
	return program.Frame{
		Function: c.name, Path: c.path, User: c.user, Key: program.Key(frame, codeAddr),
		Line: c.lineNear(p.indexOf(codeAddr, r.Uint64(frame+frameInstruction))),
		Scopes: []program.Scope{
			{Name: "Locals", Values: func() ([]program.Value, error) { return r.values(r.locals(frame)), nil }},
			{Name: "Globals", Values: func() ([]program.Value, error) { return r.values(r.namespace(globals)), nil }},
		},
		Evaluate: func(expression string) (program.Value, error) {
			return p.evaluate(thread, strings.TrimSpace(expression), r.locals(frame), globals)
		},
	}
}

// locals returns the variables of a frame that are bound.
func (r reader) locals(frame uint64) (bound []named) {
	addr := r.Uint64(frame + r.frameCode)
	kinds := r.Uint64(addr+codeKinds) + bytesData
	for i, name := range r.items(r.Uint64(addr+codeNames), program.MaxParts) {
		object, kind := r.Uint64(frame+frameVariables+8*uint64(i)), r.Uint8(kinds+uint64(i))
		if kind&(kindCell|kindFree) != 0 && r.typeName(object) == "cell" {
			object = r.Uint64(object + cellContent)
		}
		if text, _ := r.text(name); object != 0 && !strings.HasPrefix(text, ".") {
			bound = append(bound, named{text, object})
		}
	}
	const optimized, codeFlags = 1, 48
	if r.Uint32(addr+codeFlags)&optimized == 0 { // a module or a class
		bound = append(bound, r.namespace(r.Uint64(frame+r.frameLocals))...)
	}
	return bound
}

// Caller is as for a program.Program.
func (p *Program) Caller() uint64 { return uint64(p.Events[0].Thread) }

// SharesThreads is true, for asyncio.
func (p *Program) SharesThreads() bool { return true }
