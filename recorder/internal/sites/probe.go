package sites

import (
	"iter"
	"slices"
)

const (
	// maxGraphLen is the size of the largest function that is analysed whole.
	maxGraphLen = 256 << 10
	// maxPathLen is how many blocks away from where it is wanted a probe may be.
	maxPathLen = 8
	// questionBudget is how many instructions one question may trace, at least.
	questionBudget = 1 << 20
)

// Probe says how to count the passes of a place. A five-byte jump overwrites
// whole instructions, and leads to a trampoline that counts, runs Code and
// jumps back to just after them.
type Probe struct {
	Offset uint64 // file offset at which the jump is written
	First  uint8  // length of the first covered instruction
	Covers uint8  // length of all covered instructions, five or more
	// Code does what the covered instructions do. It is assembled for the
	// address of Offset.
	Code   []byte
	Fixups uint64 // as in Detour
}

func (p *Probe) cover() span { return span{int(p.Offset), int(p.Offset) + int(p.Covers)} }

// A Planner chooses the probes of one file. It keeps what it has learnt, so
// that later questions are quick. It is not safe for concurrent use.
type Planner struct {
	tracer *tracer // nil if the file gets no probes
	latest *graph  // of the function that was last asked about
}

// NewPlanner returns a planner for an executable or shared library. The image
// is the whole file. It need not be trustworthy, but the planner refers to it,
// so it must not change. The errors are those of [Find].
func NewPlanner(image []byte) (*Planner, error) {
	f, err := parseFile(image)
	if err != nil {
		return nil, err
	}
	if len(f.code) == 0 || f.relocatesCode() {
		return &Planner{}, nil
	}
	return &Planner{tracer: newTracer(f)}, nil
}

// Probes returns at most two probes for a thread that was about to run the
// instruction at a file offset, cheapest first. They do not overlap.
//
// In a small loop, the first is passed once per run of the loop and the second
// by every iteration; either may be missing. Elsewhere there is one, about as
// hot as the instruction. All samples in a loop or block get the same answer.
//
// Any offset is accepted, but outside the known functions only a true
// instruction boundary makes the answer safe.
func (p *Planner) Probes(offset uint64) []Probe {
	t := p.tracer
	if t == nil || t.exhausted() || offset >= uint64(len(t.image)) {
		return nil
	}
	sample := int(offset)
	if !slices.ContainsFunc(t.code, func(s segment) bool { return s.holds(sample) }) {
		return nil
	}
	t.budget = max(t.budget, questionBudget)
	g := p.graphAt(sample)
	b := g.blockAt(sample)
	if b == nil {
		return nil
	}
	var probes []Probe
	if b.loop != nil {
		probes = g.loopProbes(b.loop)
	}
	if len(probes) == 0 {
		probes = g.firstProbe(g.placesNear(b), span{})
	}
	if t.exhausted() {
		return nil // a way into a cover may have been missed
	}
	return probes
}

func (p *Planner) graphAt(sample int) *graph {
	t := p.tracer
	fn := t.functions.at(sample)
	if fn == nil || fn.end-fn.start > maxGraphLen {
		return t.graphFrom(sample)
	}
	if t.traceFunction(fn); !t.covered.has(sample) {
		return t.graphFrom(sample)
	}
	if p.latest == nil || p.latest.function != fn {
		p.latest = t.graphOf(fn)
	}
	return p.latest
}

// loopProbes chooses the inner probe first, as it has fewer places to go.
func (g *graph) loopProbes(l *loop) []Probe {
	inner, ok := g.bestProbe(l.spine(), l, span{})
	if !ok {
		return g.firstProbe(g.placesAround(l), span{})
	}
	return append(g.firstProbe(g.placesAround(l), inner.cover()), inner)
}

// firstProbe returns the best probe of the first place that has any.
func (g *graph) firstProbe(places []*block, taken span) []Probe {
	for i := range places {
		if probe, ok := g.bestProbe(places[i:i+1], nil, taken); ok {
			return []Probe{probe}
		}
	}
	return nil
}

// placesNear returns blocks that run about as often as b, the surest first.
func (g *graph) placesNear(b *block) []*block {
	places := []*block{b}
	places = slices.AppendSeq(places, path(b.onlySuccessor(), (*block).onlySuccessor))
	places = slices.AppendSeq(places, path(b.onlyPredecessor(), (*block).onlyPredecessor))
	places = slices.AppendSeq(places, path(b.likelySuccessor(), (*block).likelySuccessor))
	// An interpreter is entered once, and then dispatches for as long as it likes.
	if g.function != nil && !g.function.dispatches {
		places = slices.AppendSeq(places, path(g.blockAt(g.function.start), (*block).likelySuccessor))
	}
	return places
}

// placesAround returns blocks that run once per run of a loop. The way in comes
// first, since a loop tends to have one of those and several ways out.
func (g *graph) placesAround(l *loop) []*block {
	var places []*block
	if before := l.neighbours(func(b *block) []*block { return b.predecessors }); len(before) == 1 {
		places = slices.AppendSeq(places, path(before[0], (*block).onlyPredecessor))
	}
	exits := l.neighbours(func(b *block) []*block { return b.successors })
	for _, exit := range slices.Backward(exits) {
		after := slices.Collect(path(exit, (*block).onlySuccessor))
		// One exit among several that leads straight to a call is a failed check.
		if len(exits) == 1 || !slices.ContainsFunc(after, (*block).calls) {
			places = append(places, after...)
		}
	}
	return places
}

// path yields b and the blocks that next leads to. It ends before a small loop,
// where a probe would be dear.
func path(b *block, next func(*block) *block) iter.Seq[*block] {
	return func(yield func(*block) bool) {
		for i := 0; i < maxPathLen && b != nil && b.loop == nil && yield(b); i++ {
			b = next(b)
		}
	}
}
