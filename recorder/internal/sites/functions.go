package sites

import (
	"debug/elf"
	"iter"
	"slices"
	"sort"
)

// A function is a stretch of code whose extent the file states. Stretches that
// overlap are one function with several entries.
type function struct {
	span
	traced  bool
	settled bool // by settleFunction
	// open means that it may be entered at places that no instruction names:
	// by a jump table, an exception or something unknown.
	open bool
	// dispatches means that it has a computed jump, which may also lead into
	// a part that the compiler has split off.
	dispatches bool
}

// readFunctions collects what the file says about its code.
func (t *tracer) readFunctions() {
	for fr := range t.frames() {
		t.addFunction(fr.address, fr.size, fr.landingPads)
	}
	for address, size := range t.goFunctions() {
		t.addFunction(address, size, false)
	}
	t.mergeFunctions()

	// Most symbols repeat what is known by now, and need not be sorted.
	var novel []symbol
	for s := range t.symbols() {
		position, ok := t.codePosition(s.address)
		if !ok {
			continue
		}
		switch s.kind {
		case elf.STT_FUNC, elf.STT_GNU_IFUNC:
			if !t.entries.has(position) {
				novel = append(novel, s)
			}
		case elf.STT_OBJECT:
			t.data.add(position)
		case elf.STT_NOTYPE:
			t.targets.add(position)
			t.guesses = append(t.guesses, guess{position: position})
		}
	}
	for _, s := range novel {
		t.addFunction(s.address, s.size, false)
	}
	for _, address := range []uint64{t.header.Entry, t.dynamic[elf.DT_INIT], t.dynamic[elf.DT_FINI]} {
		if address != 0 {
			t.addFunction(address, 0, false)
		}
	}
	t.mergeFunctions()
}

// addFunction notes an entry, and its extent unless size is zero.
func (t *tracer) addFunction(address, size uint64, open bool) {
	start, ok := t.codePosition(address)
	if !ok {
		return
	}
	t.entries.add(start)
	t.targets.add(start)
	if size == 0 {
		t.roots = append(t.roots, start)
		return
	}
	end := start + int(min(size, uint64(t.codeAt(start).end-start)))
	t.functions = append(t.functions, function{span: span{start, end}, open: open})
}

func (t *tracer) mergeFunctions() {
	t.functions.sort()
	merged := t.functions[:0]
	for _, fn := range t.functions {
		if n := len(merged); n > 0 && fn.start < merged[n-1].end {
			last := &merged[n-1]
			last.end, last.open = max(last.end, fn.end), last.open || fn.open
		} else {
			merged = append(merged, fn)
		}
	}
	t.functions = merged
}

// A functionTable is sorted, and its functions are disjoint.
type functionTable []function

// sort is quick for a long sorted table to which a few have been appended.
func (table functionTable) sort() {
	sorted := min(1, len(table))
	for sorted < len(table) && table[sorted-1].start <= table[sorted].start {
		sorted++
	}
	added := slices.Clone(table[sorted:])
	slices.SortFunc(added, func(a, b function) int { return a.start - b.start })
	for last := len(table) - 1; len(added) > 0; last-- {
		if sorted > 0 && table[sorted-1].start > added[len(added)-1].start {
			sorted--
			table[last] = table[sorted]
		} else {
			table[last], added = added[len(added)-1], added[:len(added)-1]
		}
	}
}

// search returns the index of the first function that ends after position.
func (table functionTable) search(position int) int {
	return sort.Search(len(table), func(i int) bool { return table[i].end > position })
}

// at returns the function that holds position, or nil in a gap.
func (table functionTable) at(position int) *function {
	if i := table.search(position); i < len(table) && table[i].holds(position) {
		return &table[i]
	}
	return nil
}

// within yields the functions that overlap s.
func (table functionTable) within(s span) iter.Seq[*function] {
	return func(yield func(*function) bool) {
		for i := table.search(s.start); i < len(table) && table[i].start < s.end; i++ {
			if !yield(&table[i]) {
				return
			}
		}
	}
}

// gapAt returns the gap that holds position.
func (t *tracer) gapAt(position int) span {
	gap := t.codeAt(position).span
	i := t.functions.search(position)
	if i > 0 {
		gap.start = max(gap.start, t.functions[i-1].end)
	}
	if i < len(t.functions) {
		gap.end = min(gap.end, t.functions[i].start)
	}
	return gap
}

// gaps yields the gaps that hold more than padding.
func (t *tracer) gaps() iter.Seq[span] {
	return func(yield func(span) bool) {
		visit := func(gap span) bool { return t.skipPadding(gap) == gap.end || yield(gap) }
		for _, code := range t.code {
			start := code.start
			for fn := range t.functions.within(code.span) {
				if !visit(span{start, fn.start}) {
					return
				}
				start = fn.end
			}
			if !visit(span{start, code.end}) {
				return
			}
		}
	}
}
