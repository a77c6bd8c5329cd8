package sites

import "github.com/reprise-faas/reprise/internal/x86"

// A tracer accumulates what is known about the code of a file.
type tracer struct {
	*file
	functions functionTable

	entries bitmap // starts of functions, stated or called
	targets bitmap // places that may be reached other than from the preceding instruction
	starts  bitmap // first bytes of traced instructions
	covered bitmap // all their bytes
	data    bitmap // places that are declared or read as data
	refuted bitmap // guesses that were wrong

	pointersNoted bool // by notePointers

	// Places that remain to be traced if they are in a gap. Roots are
	// certainly code.
	roots   []int
	guesses []guess

	// jumps holds those that may lead from one function to another.
	jumps []reference

	// budget is the number of instructions that may still be decoded. Wrong
	// guesses can visit the same bytes again and again; this keeps the time
	// linear in the size of a hostile file.
	budget int
}

// A guess is a place that may be code.
type guess struct {
	position int
	// dispatched means that it belongs to a routine with a computed jump.
	dispatched bool
}

func newTracer(f *file) *tracer {
	end := f.code[len(f.code)-1].end
	t := &tracer{
		file:    f,
		entries: newBitmap(end), targets: newBitmap(end),
		starts: newBitmap(end), covered: newBitmap(end),
		data: newBitmap(end), refuted: newBitmap(end),
		budget: 1<<20 + 8*end,
	}
	t.readFunctions()
	return t
}

func (t *tracer) exhausted() bool { return t.budget < 0 }

// decode decodes the instruction at the start of s, if it fits.
func (t *tracer) decode(s span) (x86.Inst, bool) {
	t.budget--
	inst, err := x86.Decode(t.image[s.start:])
	return inst, err == nil && int(inst.Len) <= s.end-s.start && !t.exhausted()
}

// tracedAt returns an instruction that has been decoded before.
func (t *tracer) tracedAt(position int) x86.Inst {
	inst, _ := x86.Decode(t.image[position:])
	return inst
}

// traceFunctionAt traces the function that holds position, if there is one.
func (t *tracer) traceFunctionAt(position int) {
	if fn := t.functions.at(position); fn != nil {
		t.traceFunction(fn)
	}
}

func (t *tracer) traceFunction(fn *function) {
	if fn.traced {
		return
	}
	fn.traced = true
	for entry := fn.start; entry < fn.end; entry = t.entries.first(span{entry + 1, fn.end}) {
		w := walk{tracer: t, scope: fn.span, function: fn}
		w.run(entry)
	}
	// What no branch reaches is a case of a switch, a landing pad, a piece of
	// a split function or, in assembly, a table.
	for position := fn.start; position < fn.end; position++ {
		if t.covered.has(position) {
			continue
		}
		if position = t.skipPadding(span{position, fn.end}); position == fn.end || t.covered.has(position) {
			continue
		}
		fn.open = true
		w := walk{tracer: t, scope: fn.span, function: fn, guessing: true}
		if !w.run(position) {
			position = t.covered.first(span{position, fn.end})
		}
	}
}

// traceGaps traces the roots and guesses, and those that they lead to. A guess
// waits until no root is left, as any certain instruction may refute it.
func (t *tracer) traceGaps() {
	for {
		var next guess
		guessing := len(t.roots) == 0
		switch {
		case !guessing:
			next.position = pop(&t.roots)
		case len(t.guesses) > 0:
			next = pop(&t.guesses)
		default:
			return
		}
		if !t.starts.has(next.position) && t.functions.at(next.position) == nil {
			w := walk{tracer: t, scope: t.gapAt(next.position), guessing: guessing, dispatches: next.dispatched}
			w.run(next.position)
		}
	}
}

// skipPadding returns the first position in s that is traced or is not filler.
func (t *tracer) skipPadding(s span) int {
	for s.start < s.end && !t.covered.has(s.start) {
		if b := t.image[s.start]; b == 0xcc || b == 0 {
			s.start++
			continue
		}
		inst, ok := t.decode(s)
		if !ok || !isNop(&inst) {
			break
		}
		s.start += int(inst.Len)
	}
	return s.start
}

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}
