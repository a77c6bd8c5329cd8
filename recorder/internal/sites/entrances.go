package sites

// settleEntrances decides which of the functions that make a system call are
// open. For the others, every way in is among the targets.
func (t *tracer) settleEntrances(matches []int) {
	var syscalls []int
	var anyInGap bool
	for _, match := range matches {
		if site, ok := t.siteAt(match); ok && site.Kind == Syscall {
			syscalls = append(syscalls, match)
			anyInGap = anyInGap || t.functions.at(match) == nil
		}
	}
	if anyInGap {
		t.inferFunctions()
	}

	callsKernel := map[*function]bool{}
	for _, syscall := range syscalls {
		if fn := t.functions.at(syscall); fn != nil {
			callsKernel[fn] = true
		}
	}
	t.settle(callsKernel)
}

// settleFunction does for one traced function what followReferences and
// settleEntrances do for all that make a system call.
func (t *tracer) settleFunction(fn *function) {
	if fn.settled {
		return
	}
	fn.settled = true
	if fn.open = fn.open || fn.dispatches; fn.open {
		return
	}
	t.traceAround(fn.span)
	for ref := range t.referencesTo(fn.span) {
		t.noteReference(ref)
	}
	t.notePointers()
	t.settle(map[*function]bool{fn: true})
}

// notePointers adds what the file's data points at to the targets, once.
func (t *tracer) notePointers() {
	if t.pointersNoted {
		return
	}
	t.pointersNoted = true
	for _, address := range t.pointers(addressRange(t.code)) {
		if position, ok := t.codePosition(address); ok {
			t.targets.add(position)
		}
	}
}

// settle opens those of the wanted functions that a jump table may lead into.
func (t *tracer) settle(wanted map[*function]bool) {
	for fn := range wanted {
		fn.open = fn.open || fn.dispatches
	}
	// A compiler may split a function in two, and a jump table of one part may
	// lead into the other. All that shows the parts is a jump between them.
	inherit := func(fn, other *function) {
		if !wanted[fn] || fn.open || fn == other {
			return
		}
		if other != nil {
			t.traceFunction(other)
		}
		fn.open = other == nil || other.dispatches
	}
	for _, jump := range t.jumps {
		from, to := t.functions.at(jump.from), t.functions.at(jump.to)
		inherit(from, to)
		inherit(to, from)
	}
}

// inferFunctions divides the gaps, which have been traced, into functions: one
// from each place that is called to the next.
func (t *tracer) inferFunctions() {
	var inferred []function
	for gap := range t.gaps() {
		for gap.start < gap.end {
			end := t.entries.first(span{gap.start + 1, gap.end})
			inferred = append(inferred, t.inferFunction(span{gap.start, end}))
			gap.start = end
		}
	}
	t.functions = append(t.functions, inferred...)
	t.mergeFunctions()
}

func (t *tracer) inferFunction(extent span) function {
	fn := function{span: extent, traced: true}
	for position := t.skipPadding(extent); position < extent.end; position = t.skipPadding(span{position, extent.end}) {
		if !t.starts.has(position) {
			fn.open = true
		}
		inst, ok := t.decode(span{position, extent.end})
		if !ok || isComputedJump(&inst) {
			fn.dispatches = true
			break
		}
		position += int(inst.Len)
	}
	return fn
}
