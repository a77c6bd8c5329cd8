//go:build linux && amd64

package golang

import (
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// Offsets in runtime.g, which its assembly relies on.
const gStackBottom, gStackTop, gSavedSP, gSavedPC = 0, 8, 56, 64

const (
	statusDead    = 6
	maxGoroutines = 10_000
)

// A physical frame holds one call, and those that are inlined into it.
type physical struct {
	function
	pc     uint64 // within the instruction that is under way
	sp     uint64
	thread uint32 // whose registers are this frame's, or 0
}

func (f physical) returnSlot() uint64 { return f.sp + f.frameSize(f.pc) }

// goroutineAt returns the one that a thread has, which may be the scheduler's.
func goroutineAt(c *timeline.Cursor, thread uint32) uint64 {
	registers, err := c.Registers(thread)
	if err != nil || registers[recording.FSBase] == 0 {
		return registers[r14]
	}
	return c.Memory().Uint64(registers[recording.FSBase] - 8)
}

func (p *Program) goroutineOf(thread uint32) uint64 { return goroutineAt(p.Cursor, thread) }

// unwind returns a goroutine's frames, the innermost first.
func (p *Program) unwind(c *timeline.Cursor, g uint64) (frames []physical) {
	m := c.Memory()
	f := physical{pc: m.Uint64(g+gSavedPC) - 1, sp: m.Uint64(g + gSavedSP)}
	for _, thread := range append([]uint32{c.Thread()}, c.Guest().Threads()...) {
		if r, err := c.Registers(thread); err == nil && m.Uint64(g+gStackBottom) <= r[rsp] && r[rsp] < m.Uint64(g+gStackTop) {
			f = physical{pc: r[recording.RIP], sp: r[rsp], thread: thread}
			break
		}
	}
	for len(frames) < program.MaxDepth {
		var ok bool
		if f.function, ok = p.table.functionAt(f.pc); !ok || f.isTop() {
			break
		}
		frames = append(frames, f)
		caller := physical{pc: m.Uint64(f.returnSlot()) - 1, sp: f.returnSlot() + 8}
		// A signal handler makes up these calls, with the address of the instruction that it interrupted.
		if name := f.name(); name == "runtime.sigpanic" || name == "runtime.sigpanic0" || name == "runtime.asyncPreempt" {
			caller.pc++
		}
		f = caller
	}
	return frames
}

// Stack returns a goroutine's frames, with those that are inlined.
func (p *Program) Stack(g, _ uint64) (frames []program.Frame, err error) {
	top := p.Cursor.Memory().Uint64(g + gStackTop)
	for _, f := range p.unwind(p.Cursor, g) {
		for _, c := range p.sourceCalls(f.function, f.pc) {
			frame := program.Frame{
				Function: c.name, Path: c.path, Line: c.line, User: p.isUser(c.path),
				Key: frameKey(g, top, f.returnSlot(), c.instance), Evaluate: refuseStripped,
			}
			if c.tree != nil {
				s := &scope{Program: p, physical: f, call: c.tree, line: c.line}
				frame.Scopes, frame.Evaluate = []program.Scope{{Name: "Locals", Values: s.locals}}, s.evaluate
			}
			frames = append(frames, frame)
		}
	}
	return frames, nil
}

// Threads returns the goroutines. The first is the one that runs, unless only the call's own is in the
// user's code.
func (p *Program) Threads() (threads []program.Thread, err error) {
	all := []uint64{p.goroutineOf(p.Cursor.Thread()), p.caller}
	if list, ok := p.info.global(p, "runtime.allgs"); ok {
		for i := range min(list.length(), maxGoroutines) {
			if g := list.element(i).target(); g.field("atomicstatus").field("value").unsigned() != statusDead {
				all = append(all, g.addr)
			}
		}
	}
	var idle []program.Thread
	seen := map[uint64]bool{0: true}
	for _, g := range all {
		if seen[g] {
			continue
		}
		seen[g] = true
		frames := p.unwind(p.Cursor, g)
		thread := program.Thread{ID: g, Name: p.nameOf(g)}
		if i := slices.IndexFunc(frames, p.isUsers); i >= 0 {
			thread.Name += " in " + frames[i].name()
			threads = append(threads, thread)
		} else if len(frames) > 0 {
			thread.Name += " in " + frames[len(frames)-1].name()
			idle = append(idle, thread)
		}
	}
	return append(threads, idle...), nil
}

func (p *Program) isUsers(f physical) bool {
	file, _ := f.lineAt(f.pc)
	home, _ := f.lineAt(f.entry)
	return p.isUser(file) || p.isUser(home)
}

func (p *Program) nameOf(g uint64) string {
	if list, ok := p.info.global(p, "runtime.allgs"); ok {
		goroutine := list.element(0).target()
		goroutine.addr = g
		return fmt.Sprint("goroutine ", goroutine.field("goid").unsigned())
	}
	return fmt.Sprintf("goroutine %#x", g)
}
