package sites

import (
	"cmp"
	"slices"

	"github.com/reprise-faas/reprise/internal/x86"
)

// A hazard says how likely an instruction is to fault. In a trampoline it would
// do so at an address that the guest's signal handlers do not know.
type hazard int

const (
	harmless  hazard = iota // it accesses only the stack and the file's own data
	proven                  // its base register has just been dereferenced
	invariant               // it can fault only in the first iteration of its loop
	unproven
)

// A candidate is a run of instructions that a probe might cover.
type candidate struct {
	run    []step
	cover  span
	hazard hazard // the worst of the run
}

// bestProbe returns the best probe that starts in one of some equally hot
// blocks and stays clear of the bytes that are taken. The loop is that of the
// blocks, if the probe is meant for its every iteration.
func (g *graph) bestProbe(blocks []*block, l *loop, taken span) (Probe, bool) {
	var candidates []candidate
	for _, b := range blocks {
		candidates = g.appendCandidates(candidates, b, l)
	}
	// The last wins a tie: it is the one that most samples lead to, even if a
	// jump table enters the block or its start is unknown.
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(int(a.hazard-b.hazard), len(a.run)-len(b.run), b.cover.start-a.cover.start)
	})
	for _, c := range candidates {
		if c.cover.overlaps(taken) || !g.isSafe(c) {
			continue
		}
		if code, fixups, ok := g.relocate(c.run); ok {
			return Probe{uint64(c.cover.start), c.run[0].Len, uint8(c.cover.end - c.cover.start), code, fixups}, true
		}
	}
	return Probe{}, false
}

func (g *graph) appendCandidates(candidates []candidate, b *block, l *loop) []candidate {
	var dereferenced registers
	for i := range b.steps {
		rest := g.steps[b.first+i:]
		cover, count := coverOf(rest)
		if run := rest[:count]; count > 0 && coverable(run) {
			changing := everyRegister
			if l != nil && g.blockAt(run[count-1].position).loop == l { // a run may go on past an exit
				changing = l.written()
			}
			candidates = append(candidates, candidate{run, cover, hazardOf(run, dereferenced, changing)})
		}
		inst := &b.steps[i].Inst
		dereferenced = (dereferenced | dereferencedBy(inst)) &^ writtenBy(inst)
	}
	return candidates
}

// hazardOf judges a run, given the registers that have been dereferenced before
// it and those that change from one pass to the next.
func hazardOf(run []step, dereferenced, changing registers) hazard {
	worst := harmless
	for i := range run {
		inst := &run[i].Inst
		base, hasBase := inst.Base()
		switch {
		case !mayFault(inst):
		case !hasBase || divides(inst):
			worst = unproven
		case dereferenced.has(base):
			worst = max(worst, proven)
		case addressRegisters(inst)&changing == 0:
			worst = max(worst, invariant)
		default:
			worst = unproven
		}
		written := writtenBy(inst)
		dereferenced, changing = dereferenced&^written, changing|written
	}
	return worst
}

func (l *loop) written() (written registers) {
	for _, b := range l.blocks {
		for i := range b.steps {
			written |= writtenBy(&b.steps[i].Inst)
		}
	}
	return written
}

// coverable reports whether a run is unbroken and can be moved to a trampoline.
func coverable(run []step) bool {
	for i := range run {
		s := &run[i]
		finalJump := i == len(run)-1 && s.Flow == x86.Jump && s.Prefixes&(x86.OperandSize|x86.Lock) == 0
		// A repeated instruction can be interrupted half way, for a long time.
		repeats := isString(&s.Inst) && s.Prefixes&(x86.Rep|x86.RepNE) != 0
		// V8's builtins load a constant from the operand of the first movabs that has it.
		mayBeRead := s.ImmLen == 8
		if !movable(&s.Inst) && !finalJump || repeats || mayBeRead || i > 0 && run[i-1].end() != s.position {
			return false
		}
	}
	return true
}

// mayMeetDetour reports whether a straight line leads from a run to a system
// call. It goes by the bytes, as glibc's clone makes its call outside the function.
func (t *tracer) mayMeetDetour(run []step) bool {
	last := run[len(run)-1]
	code, limit := t.codeAt(last.position), last.end()+MaxCode
	for movable(&last.Inst) && last.end() <= limit {
		inst, ok := t.decode(span{last.end(), code.end})
		if !ok {
			return false
		}
		last = step{inst, last.end()}
	}
	return last.Flow == x86.System
}

// isSafe reports whether a jump can replace a candidate. The search for ways
// into the function is slow, so it waits until a candidate depends on it.
func (g *graph) isSafe(c candidate) bool {
	// Go checks for nil by faulting, and dies if it does not know the address.
	if g.isGo && c.hazard == unproven {
		return false
	}
	if g.data.intersects(c.cover) || g.mayMeetDetour(c.run) {
		return false
	}
	first := &c.run[0]
	if g.function == nil {
		// An unseen branch may skip a lock prefix, or the sample may have.
		const lock = 0xf0
		nearLock := first.Prefixes&x86.Lock != 0 || first.position > 0 && g.image[first.position-1] == lock
		return len(c.run) == 1 && !nearLock && (!g.isGo || c.hazard != proven)
	}
	if before, _ := g.stepBefore(first.position); before.end() > first.position || c.cover.end > g.function.end {
		return false // it is part of another instruction, or of another function
	}
	if len(c.run) > 1 {
		g.settleFunction(g.function)
	}
	if g.isGo && c.hazard == proven && !g.enteredAtTop(first.position) {
		return false
	}
	return g.safeToOverwrite(c.cover, len(c.run), c.cover.start)
}

// enteredAtTop reports whether every path to position runs all of its block
// before it.
func (g *graph) enteredAtTop(position int) bool {
	g.settleFunction(g.function)
	top := g.blockAt(position).steps[0].position
	return !g.function.open && !g.targets.intersects(span{top + 1, position + 1})
}
