//go:build linux && amd64

package calls

import (
	"path"
	"regexp"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// An action is what a tapped instruction does. A tap's note has it, and above that a function's number.
type action uint8

const (
	returns action = iota
	enters
	entersAndReturns
	callsStranger // a function that no table has, so that its entry is not tapped
	interprets
	runsBytecode
	entersJavaScript
	returnsFromJavaScript
	frees
	leavesGoroutine
	resumesGoroutine
	readiesGoroutine

	noteShift = 8
)

// newTap returns one whose first value is the stack pointer.
func newTap(a action, function int32, more ...translate.Operand) *translate.Tap {
	return &translate.Tap{Values: append([]translate.Operand{translate.Register(rsp)}, more...), Note: uint64(function)<<noteShift | uint64(a)}
}

// A tapper chooses the instructions to tap, as they are translated.
type tapper struct {
	*Tracer
	met      map[*image.Module]bool
	numbered map[entrance]int32
	special  map[entrance]func(function int32) *translate.Tap

	returning, returningFromJavaScript *translate.Tap

	// Instructions come in runs, so these are mostly the next one's too.
	next   uint64
	module *image.Module
	within image.Function
}

type entrance struct {
	module *image.Module
	addr   uint64
}

func newTapper(t *Tracer) tapper {
	return tapper{
		Tracer: t, met: map[*image.Module]bool{}, numbered: map[entrance]int32{}, special: map[entrance]func(int32) *translate.Tap{},
		returning: newTap(returns, 0), returningFromJavaScript: newTap(returnsFromJavaScript, 0),
	}
}

// meet looks for a runtime in a module whose code is about to run, and so has been relocated.
func (t *tapper) meet(m *image.Module) {
	if t.met[m] {
		return
	}
	t.met[m] = true
	if t.python == nil {
		t.python = openPython(t.Tracer, m)
	}
	if t.v8 == nil {
		t.v8 = openV8(t.Tracer, m)
	}
	if m.IsGo() {
		t.golang.goroutines = map[uint64]*Lane{}
	}
}

func (t *tapper) locate(pc uint64) {
	if pc == t.next && pc < t.within.End {
		return
	}
	t.within = image.Function{}
	if t.module = t.space.ModuleAt(pc); t.module != nil {
		t.meet(t.module)
		if f, ok := t.module.FunctionAt(pc); ok {
			t.within = f
		}
	}
}

func (t *tapper) tap(pc uint64, inst *x86.Inst) *translate.Tap {
	t.locate(pc)
	t.next = pc + uint64(inst.Len)
	m, f := t.module, t.within
	switch {
	case t.v8 != nil && (m == nil || m == t.v8.module && (f.End == 0 || isBuiltin(f))):
		if inst.Flow == x86.Return {
			return t.returningFromJavaScript
		}
		return t.v8.tap(pc, inst)
	case pc == f.Start && !f.Fragment && !m.IsStub(pc):
		return t.tapEntry(m, f, inst)
	case inst.Flow == x86.Return:
		return t.returning
	case inst.Flow == x86.Call && m != nil:
		target := inst.Target(pc)
		if _, known := m.FunctionAt(target); !known && m.Holds(target) && !m.IsStub(target) && target != t.next {
			return newTap(callsStranger, t.function(m, target))
		}
	case inst.Flow == x86.IndirectJump && f.Symbol == "gogo" && m.IsGo():
		return tapResumption()
	case t.python != nil && m == t.python.module:
		return t.python.tap(f, inst)
	}
	return nil
}

func (t *tapper) tapEntry(m *image.Module, f image.Function, inst *x86.Inst) *translate.Tap {
	function := t.function(m, f.Start)
	if special := t.special[entrance{m, f.Start}]; special != nil {
		return special(function)
	} else if tap := tapScheduler(f.Symbol, function); tap != nil && m.IsGo() {
		return tap
	} else if inst.Flow == x86.Return {
		return newTap(entersAndReturns, function)
	}
	return newTap(enters, function)
}

// tapFreeing stops the guest at a function, so that what it frees or moves is read while it is still there.
func (t *tapper) tapFreeing(m *image.Module, addr uint64, argument uint8) {
	t.special[entrance{m, addr}] = func(function int32) *translate.Tap {
		tap := newTap(frees, function, translate.Register(argument))
		tap.Stop = true
		return tap
	}
}

// function returns the number of a native one.
func (t *tapper) function(m *image.Module, addr uint64) int32 {
	number, known := t.numbered[entrance{m, addr}]
	if !known {
		f := Function{Name: m.NameAt(addr), Language: Native, File: m.Path}
		if file, line := m.LineAt(addr); file != "" {
			f.File, f.Line = file, line
		}
		if m.IsGo() {
			f.Language = Go
		}
		number = int32(len(t.Functions)) // two may look alike, and still call each other
		t.Functions, t.numbered[entrance{m, addr}] = append(t.Functions, f), number
	}
	return number
}

// The servers that templates put around a handler are among a recording's source files, but are not the user's.
const templatePath = `/(templates/(python|node|go)|reprise-template|home/app)/(index\.py|index\.js|reseed\.py|reseed\.js|main\.go)$`

// describe marks the user's functions: those whose source is recorded, or else those of the program itself.
func (t *tapper) describe() {
	texts, _ := t.sweep.Guest().Texts() // without them, nothing is marked
	template := regexp.MustCompile(templatePath)
	for i := range t.Functions {
		f := &t.Functions[i]
		_, recorded := texts[path.Clean(f.File)]
		f.Own = recorded && !template.MatchString(f.File)
	}
	if modules := t.space.Modules(); len(texts) == 0 && len(modules) > 1 && t.python == nil && t.v8 == nil && !modules[0].IsGo() {
		for e, number := range t.numbered {
			t.Functions[number].Own = e.module == modules[0]
		}
	}
}
