//go:build linux && amd64

package golang

import (
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// By Go's calling convention, r14 holds the goroutine.
const rsp, r14 = 4, 14

var lineTap = &translate.Tap{Values: []translate.Operand{translate.Register(r14), translate.Field(r14, gStackTop), translate.Register(rsp)}}

// A statement is an instruction at which a line begins or goes on.
type statement struct {
	pc uint64
	sourceCall
	user      bool
	minor     bool
	frameSize uint64
}

// frameKey does not change when a stack is moved.
func frameKey(goroutine, stackTop, returnSlot, instance uint64) uint64 {
	return program.Key(goroutine, stackTop-returnSlot, instance)
}

// statementsOf returns a file's. One is major if its function can get to it without passing another of its line.
func (p *Program) statementsOf(file string) []statement {
	if known, ok := p.lines[file]; ok {
		return known
	}
	var all []statement
	user := p.isUser(file)
	for _, f := range p.inFile[file] {
		byLine, inlined := map[sourceCall][]uint64{}, map[uint64]bool{}
		flow := p.flowOf(f)
		for _, pc := range p.beginnings(f, flow) {
			calls := p.sourceCalls(f, pc)
			// A line of the user's may begin with a library's code that is inlined into it.
			if i := slices.IndexFunc(calls, func(c sourceCall) bool { return !user || p.isUser(c.path) }); i >= 0 && calls[i].path == file {
				byLine[calls[i]], inlined[pc] = append(byLine[calls[i]], pc), i > 0
			}
		}
		for call, pcs := range byLine {
			major := flow.firstOf(pcs)
			for _, pc := range pcs {
				if major[pc] || !inlined[pc] {
					all = append(all, statement{pc, call, user, !major[pc], f.frameSize(pc)})
				}
			}
		}
	}
	p.lines[file] = all
	return all
}

// beginnings returns where a function's lines begin. Its header is left out unless it is all there is:
// that code runs before the frame exists, and again each time that the stack has to grow.
func (p *Program) beginnings(f function, w flow) (body []uint64) {
	candidates := p.info.statements(f)
	if len(candidates) == 0 {
		for r := range f.runs(funcLines) {
			candidates = append(candidates, w.meeting(r))
		}
	}
	home, _ := f.lineAt(f.entry)
	for _, pc := range candidates {
		if file, line := f.lineAt(pc); file != home || line != f.startLine() {
			body = append(body, pc)
		}
	}
	if len(body) == 0 {
		return []uint64{f.entry}
	}
	return body
}

// A sourceCall is one of those in a physical frame.
type sourceCall struct {
	name, path string
	line       int
	instance   uint64        // tells it from the others
	tree       *godwarf.Tree // nil if the program is stripped
}

// sourceCalls returns those that are under way at an instruction, the innermost first.
func (p *Program) sourceCalls(f function, pc uint64) (calls []sourceCall) {
	c, trees := sourceCall{}, p.info.callsAt(f, pc)
	c.path, c.line = f.lineAt(pc)
	for i, tree := range trees {
		if c.tree = tree; i < len(trees)-1 {
			c.name, c.instance = nameOf(tree), uint64(tree.Offset)
			calls = append(calls, c)
			c.path, c.line = p.info.callSite(f, tree)
		}
	}
	c.name, c.instance = f.name(), f.entry
	return append(calls, c)
}

// Search is as for a program.Program.
func (p *Program) Search(d program.Direction, s program.Selection, visit func(program.Hit) (bool, error)) (bool, error) {
	wanted := map[uint64]*statement{}
	for file := range p.inFile {
		if lines, user := s.Lines(file), s.User && p.isUser(file); user || lines != nil {
			statements := p.statementsOf(file)
			for i, each := range statements {
				if user || lines[each.line] {
					wanted[each.pc] = &statements[i]
					p.Translator.SetTap(each.pc, lineTap)
				}
			}
		}
	}
	return p.Visit(d, timeline.Search[program.Hit]{Hooks: func(c *timeline.Cursor, see func(timeline.Position, program.Hit)) translate.Hooks {
		return translate.Hooks{Tapped: func(step, pc uint64, _ *translate.Tap, values []uint64) {
			if s := wanted[pc]; s != nil {
				see(c.Step(step), program.Hit{
					Thread: values[0], Frame: frameKey(values[0], values[1], values[2]+s.frameSize, s.instance),
					Path: s.path, Line: s.line, User: s.user, Minor: s.minor,
				})
			}
		}}
	}}, visit)
}
