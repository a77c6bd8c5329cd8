package sites

import (
	"slices"
	"sort"

	"github.com/reprise-faas/reprise/internal/x86"
)

// maxExplored is how many instructions are decoded from a sample that is in no
// known function.
const maxExplored = 1024

// A graph is the direct control flow among some instructions.
type graph struct {
	*tracer
	// function is nil if the instructions are only those that a sample leads to.
	// Nothing is known then about the other ways into them.
	function *function
	steps    []step  // sorted
	blocks   []block // sorted
}

// A block is a straight line of instructions, which the branches of its graph
// enter only at the start.
type block struct {
	steps                    []step
	first                    int      // index of steps[0] in the graph
	successors, predecessors []*block // a successor that is fallen into comes first
	entry                    bool     // a function starts here
	loop                     *loop    // the small loop that it is part of, if any
	mark                     componentMark
}

func (b *block) last() *step { return &b.steps[len(b.steps)-1] }

func (b *block) calls() bool {
	flow := b.last().Flow
	return flow == x86.Call || flow == x86.IndirectCall || flow == x86.System
}

// onlySuccessor returns the block that always runs after b, if there is one.
func (b *block) onlySuccessor() *block {
	if last := b.last(); jumps(&last.Inst) && last.Flow != x86.Jump {
		return nil
	}
	return b.likelySuccessor()
}

// likelySuccessor relies on compilers laying the likely path out straight.
func (b *block) likelySuccessor() *block {
	if len(b.successors) == 0 {
		return nil
	}
	return b.successors[0]
}

// onlyPredecessor returns the block that always runs before b, if there is one.
func (b *block) onlyPredecessor() *block {
	if b.entry || len(b.predecessors) != 1 {
		return nil
	}
	return b.predecessors[0]
}

// jumps reports whether inst names a target, and does not come back from it.
func jumps(inst *x86.Inst) bool { return inst.Flow.HasTarget() && inst.Flow != x86.Call }

// target is where a step that jumps leads, if that is in the same segment.
func (s *step) target() int { return s.end() + int(s.Imm) }

// graphOf returns the graph of a traced function.
func (t *tracer) graphOf(fn *function) *graph {
	g := &graph{tracer: t, function: fn, steps: make([]step, 0, (fn.end-fn.start)/4)}
	for position := t.starts.first(fn.span); position < fn.end; position = t.starts.first(span{position + 1, fn.end}) {
		g.steps = append(g.steps, step{t.tracedAt(position), position})
	}
	g.connect()
	return g
}

// graphFrom returns the graph of what is certainly code if a sample is. Data
// may follow a call, so it ends there. The tracer learns nothing from it, since
// the sample may be false.
func (t *tracer) graphFrom(sample int) *graph {
	g, code := &graph{tracer: t}, t.codeAt(sample)
	seen := map[int]bool{}
	for queue := []int{sample}; len(queue) > 0 && len(g.steps) < maxExplored; queue = queue[1:] {
		position := queue[0]
		if seen[position] || !code.holds(position) {
			continue
		}
		seen[position] = true
		inst, ok := t.decode(span{position, code.end})
		if !ok {
			continue
		}
		s := step{inst, position}
		g.steps = append(g.steps, s)
		if s.Flow == x86.Next || jumps(&inst) && s.Flow.FallsThrough() {
			queue = append(queue, s.end())
		}
		if jumps(&inst) {
			queue = append(queue, s.target())
		}
	}
	slices.SortFunc(g.steps, func(a, b step) int { return a.position - b.position })
	g.connect()
	return g
}

// connect divides the steps into blocks, and finds their edges and loops.
func (g *graph) connect() {
	leads, count := g.leaders()
	g.blocks = make([]block, 0, count)
	for first := 0; first < len(g.steps); {
		end := first + 1
		for end < len(g.steps) && !leads[end] {
			end++
		}
		entry := g.entries.has(g.steps[first].position)
		g.blocks = append(g.blocks, block{steps: g.steps[first:end], first: first, entry: entry})
		first = end
	}

	all := make([]*block, len(g.blocks))
	for i := range g.blocks {
		b := &g.blocks[i]
		all[i] = b
		link := func(position int) {
			if to := g.blockAt(position); to != nil {
				b.successors, to.predecessors = append(b.successors, to), append(to.predecessors, b)
			}
		}
		if b.last().Flow.FallsThrough() {
			link(b.last().end())
		}
		if jumps(&b.last().Inst) {
			link(b.last().target())
		}
	}
	findSmallLoops(all, maxLoopDepth)
}

// leaders says which steps start a block, and how many do.
func (g *graph) leaders() (leads []bool, count int) {
	leads = make([]bool, len(g.steps))
	lead := func(i int, ok bool) {
		if ok && !leads[i] {
			leads[i] = true
			count++
		}
	}
	for i := range g.steps {
		s := &g.steps[i]
		lead(i, i == 0 || g.steps[i-1].Flow != x86.Next || g.steps[i-1].end() != s.position || g.entries.has(s.position))
		if jumps(&s.Inst) {
			lead(g.stepAt(s.target()))
		}
		if i+1 < len(g.steps) && g.steps[i+1].position < s.end() {
			lead(g.stepAt(s.end())) // overlapping instructions join there
		}
	}
	return leads, count
}

// stepAt returns the index of the step that starts at position.
func (g *graph) stepAt(position int) (int, bool) {
	i := sort.Search(len(g.steps), func(i int) bool { return g.steps[i].position >= position })
	return i, i < len(g.steps) && g.steps[i].position == position
}

// blockAt returns the block in which an instruction starts at position, or nil.
func (g *graph) blockAt(position int) *block {
	index, ok := g.stepAt(position)
	if !ok {
		return nil
	}
	return &g.blocks[sort.Search(len(g.blocks), func(i int) bool { return g.blocks[i].first > index })-1]
}
