package sites

import "github.com/reprise-faas/reprise/internal/x86"

// A walk traces all that one place leads to within a function or a gap. It
// keeps its findings to itself until it ends, so that a wrong guess leaves
// nothing behind.
type walk struct {
	*tracer
	scope      span
	function   *function // nil in a gap
	guessing   bool
	dispatches bool // it has met a computed jump

	pending  []int
	blocks   []span // what it has traced
	branches []reference
	calls    []int
	resumes  []int // where execution continues, unless a call does not return
	operands []int // instructions with an operand that may be an address in code
}

// run walks from a place, and reports whether it is code.
func (w *walk) run(root int) bool {
	if w.guessing && w.refuted.has(root) {
		return false
	}
	for w.pending = append(w.pending, root); len(w.pending) > 0; {
		start := pop(&w.pending)
		end, ok := w.traceBlock(start)
		if end > start {
			w.blocks = append(w.blocks, span{start, end})
		}
		switch {
		case !ok && w.guessing:
			w.undo()
			w.refuted.add(root)
			return false
		case !ok && w.function != nil:
			w.function.open = true
		}
	}
	w.targets.add(root)
	w.commit()
	return true
}

// traceBlock traces a straight line of instructions. It returns where that
// ends, and whether it ends as code does.
func (w *walk) traceBlock(start int) (end int, ok bool) {
	if w.skipsLock(start) {
		w.starts.add(start)
		return start, true
	}
	code := w.codeAt(start)
	// Code does not run on into another function, as a table might seem to,
	// except after a system call that ends the thread.
	mayRunOn := !w.guessing
	for end = start; end < w.scope.end; {
		if w.starts.has(end) {
			return end, end == start || mayRunOn || !w.entries.has(end)
		}
		inst, ok := w.decode(span{end, w.scope.end})
		bytes := span{end, end + int(inst.Len)}
		if !ok || w.guessing && !w.believable(&inst, bytes) {
			return end, false
		}
		w.starts.add(bytes.start)
		w.covered.addSpan(bytes)
		end = bytes.end
		if w.guessing && !isNop(&inst) {
			mayRunOn = inst.Flow == x86.System && bytes.start > start
		}

		if !w.follow(&inst, bytes.start, code) {
			return end, false
		}
		if !inst.Flow.FallsThrough() {
			return end, true
		}
		if w.mayNotReturn(&inst) && (w.function == nil || end == w.scope.end) {
			if w.function == nil && end < w.scope.end {
				w.resumes = append(w.resumes, end)
			}
			return end, true
		}
	}
	// glibc's clone ends its unwind record just before the system call.
	if end < code.end {
		w.resumes = append(w.resumes, end)
	}
	return end, mayRunOn
}

// skipsLock reports whether position is just past the lock prefix of a traced
// instruction. glibc branches there in a process with one thread.
func (t *tracer) skipsLock(position int) bool {
	const lock = 0xf0
	return position > 0 && t.image[position-1] == lock && t.starts.has(position-1)
}

// mayNotReturn reports whether what follows an instruction has to prove itself
// in a walk of its own. Two bytes of data can look like a system call or a call
// through a register, so a guess has to get past those.
func (w *walk) mayNotReturn(inst *x86.Inst) bool {
	return inst.Flow == x86.Call || inst.Flow == x86.IndirectCall && (!w.guessing || inst.RIPRelative()) ||
		inst.Flow == x86.System && !w.guessing && w.function == nil
}

// believable reports whether a guess may take bytes for an instruction.
func (w *walk) believable(inst *x86.Inst, bytes span) bool {
	return plausible(inst) && !w.covered.intersects(bytes) && !w.data.intersects(bytes)
}

// follow notes the places that an instruction names. It returns false if one
// of them shows that a guess is wrong.
func (w *walk) follow(inst *x86.Inst, position int, code *segment) bool {
	if !inst.Flow.HasTarget() {
		w.dispatches = w.dispatches || isComputedJump(inst)
		if _, ok := w.operandPosition(inst, code.addressOf(position)); ok {
			w.operands = append(w.operands, position)
		}
		return true
	}

	address := inst.Target(code.addressOf(position))
	target, ok := w.codePosition(address)
	switch {
	case !ok:
		// A call of a weak function that nobody defined goes to address zero.
		return !w.guessing || address == 0
	case w.guessing && w.covered.has(target) && !w.starts.has(target) && !w.skipsLock(target):
		return false
	case inst.Flow == x86.Call:
		w.calls = append(w.calls, target)
	default:
		w.branches = append(w.branches, reference{position, target, true})
		if w.scope.holds(target) {
			w.pending = append(w.pending, target)
		}
	}
	return true
}

func (w *walk) undo() {
	for _, block := range w.blocks {
		w.starts.removeSpan(block)
		w.covered.removeSpan(block)
	}
}

func (w *walk) commit() {
	for _, position := range w.operands {
		w.noteOperand(position)
	}
	for _, target := range w.calls {
		w.targets.add(target)
		if w.functions.at(target) == nil {
			w.entries.add(target)
			w.enqueue(target)
		}
	}
	for _, branch := range w.branches {
		w.targets.add(branch.to)
		if !w.scope.holds(branch.to) {
			w.enqueue(branch.to)
		}
		if !w.scope.holds(branch.to) || w.function == nil {
			w.jumps = append(w.jumps, branch)
		}
	}
	if w.function != nil {
		w.function.dispatches = w.function.dispatches || w.dispatches
	} else if w.dispatches {
		// The cases of a switch lie among the other blocks of its routine.
		for _, block := range w.blocks {
			if next := w.skipPadding(span{block.end, w.scope.end}); next < w.scope.end {
				w.guesses = append(w.guesses, guess{next, true})
			}
		}
	}
	for _, position := range w.resumes {
		w.guesses = append(w.guesses, guess{position, w.dispatches})
	}
}

// enqueue leaves a branch target to another walk, as certain as this one.
func (w *walk) enqueue(target int) {
	if w.guessing {
		w.guesses = append(w.guesses, guess{position: target})
	} else {
		w.roots = append(w.roots, target)
	}
}
