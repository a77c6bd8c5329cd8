package sites

import (
	"slices"

	"github.com/reprise-faas/reprise/internal/x86"
)

const (
	jumpLen    = 5 // jmp rel32
	branchLen  = 6 // jcc rel32
	syscallLen = 2
)

// A step is an instruction, and its position.
type step struct {
	x86.Inst
	position int
}

func (s *step) end() int { return s.position + int(s.Len) }

// detour chooses the detour of a system call.
func (t *tracer) detour(site Site) (Detour, bool) {
	if site.Length != syscallLen || t.relocatesCode() {
		return Detour{}, false
	}
	syscall := int(site.Offset)
	run := t.runBefore(syscall)

	// Shorter runs come first and win ties. Each is a part of the longer ones,
	// so it also has the fewest accesses that can fault.
	var best Detour
	var bestRank int
	for first := len(run) - 1; first >= 0; first-- {
		cover, count := coverOf(run[first:])
		if count == 0 {
			continue
		}
		rank := t.rank(cover, count, syscall)
		if best.Code != nil && rank >= bestRank || !t.safeToOverwrite(cover, count, syscall) {
			continue
		}
		if code, fixups, ok := t.relocate(run[first:]); ok {
			best = Detour{uint8(syscall - cover.start), uint8(cover.end - cover.start), code, fixups}
			bestRank = rank
		}
	}
	return best, best.Code != nil
}

// rank orders the possible covers, lowest first. Each way into the run that
// misses the jump outweighs covering several instructions.
func (t *tracer) rank(cover span, count, syscall int) int {
	rank := 0
	for position := cover.end; position <= syscall; position++ {
		if t.targets.has(position) {
			rank += 2
		}
	}
	if count > 1 {
		rank++
	}
	return rank
}

// runBefore returns the longest straight line of movable instructions that
// ends at position. No site is movable, so runs never overlap.
func (t *tracer) runBefore(position int) []step {
	var run []step
	for size := 0; ; {
		s, ok := t.stepBefore(position)
		if size += relocatedLen(&s.Inst); !ok || !movable(&s.Inst) || size > MaxCode {
			slices.Reverse(run)
			return run
		}
		run = append(run, s)
		position = s.position
	}
}

// stepBefore returns the traced instruction that ends at position. Where a
// branch skips a lock prefix there are two, and it returns the longer.
func (t *tracer) stepBefore(position int) (step, bool) {
	for start := max(position-x86.MaxLen, t.codeAt(position).start); start < position; start++ {
		if !t.starts.has(start) {
			continue
		}
		if s := (step{t.tracedAt(start), start}); s.end() >= position {
			return s, s.end() == position
		}
	}
	return step{}, false
}

// coverOf returns the bytes and the number of the instructions that a jump at
// the start of run overwrites. The number is zero if the jump does not fit.
func coverOf(run []step) (cover span, count int) {
	for i := range run {
		if cover = (span{run[0].position, run[i].end()}); cover.end-cover.start >= jumpLen {
			return cover, i + 1
		}
	}
	return span{}, 0
}

// safeToOverwrite reports whether execution can enter cover only at its start.
// Several instructions have to be in the same function as the anchor.
func (t *tracer) safeToOverwrite(cover span, count, anchor int) bool {
	interior := span{cover.start + 1, cover.end}
	if count == 1 {
		return !t.starts.intersects(interior)
	}
	fn := t.functions.at(anchor)
	return fn != nil && !fn.open && fn.holds(cover.start) &&
		!t.targets.intersects(interior) && !t.mayHaveShortJump(interior)
}

// mayHaveShortJump reports whether untraced bytes nearby look like a jump with
// a one-byte offset into s.
func (t *tracer) mayHaveShortJump(s span) bool {
	code := t.codeAt(s.start)
	for position := max(s.start-shortReach, code.start); position < min(s.end+shortReach, code.end-1); position++ {
		if t.covered.has(position) {
			continue
		}
		inst, ok := t.decode(span{position, position + 2})
		if ok && inst.Flow.HasTarget() && s.holds(position+2+int(inst.Imm)) {
			return true
		}
	}
	return false
}
