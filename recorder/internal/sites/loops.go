package sites

import "slices"

const (
	// maxSmallLoop is the number of instructions up to which a probe in every
	// iteration slows a loop down noticeably.
	maxSmallLoop = 60
	// maxLoopDepth keeps the time linear in the size of a hostile function.
	maxLoopDepth = 16
)

// A loop is a small one: it has few instructions, no call and no inner loop.
type loop struct {
	blocks []*block // sorted
}

// findSmallLoops marks the small loops among some blocks. A loop is a set of
// blocks that all lead to each other, and its inner loops are those that remain
// without the blocks at which it is entered. Layout plays no part: compilers
// rotate loops, and move their rare paths away.
func findSmallLoops(blocks []*block, depth int) (anyLoop bool) {
	if depth == 0 {
		return true
	}
	found := cycles(blocks)
	for _, members := range found {
		slices.SortFunc(members, func(a, b *block) int { return a.first - b.first })
		if !findSmallLoops(withoutHeads(members), depth-1) && isSmall(members) {
			l := &loop{members}
			for _, b := range members {
				b.loop = l
			}
		}
	}
	return len(found) > 0
}

// withoutHeads returns the members of a loop at which it is not entered. If no
// way in is known, it takes the first for the head.
func withoutHeads(members []*block) []*block {
	outside := func(b *block) bool {
		_, found := slices.BinarySearchFunc(members, b, func(a, b *block) int { return a.first - b.first })
		return !found
	}
	body := slices.DeleteFunc(slices.Clone(members), func(b *block) bool {
		return b.entry || slices.ContainsFunc(b.predecessors, outside)
	})
	if len(body) == len(members) {
		return body[1:]
	}
	return body
}

func isSmall(members []*block) bool {
	size := 0
	for _, b := range members {
		size += len(b.steps)
	}
	return size < maxSmallLoop && !slices.ContainsFunc(members, (*block).calls)
}

// spine returns the blocks that every iteration passes.
func (l *loop) spine() []*block {
	var spine []*block
	for i, b := range l.blocks {
		if len(cycles(slices.Concat(l.blocks[:i], l.blocks[i+1:]))) == 0 {
			spine = append(spine, b)
		}
	}
	return spine
}

// neighbours returns the blocks outside the loop at the far end of some edges.
func (l *loop) neighbours(edges func(*block) []*block) []*block {
	var found []*block
	seen := map[*block]bool{}
	for _, b := range l.blocks {
		for _, other := range edges(b) {
			if other.loop != l && !seen[other] {
				found, seen[other] = append(found, other), true
			}
		}
	}
	return found
}

// A componentMark is what cycles notes on a block while it runs.
type componentMark struct {
	pending bool // it is among the blocks, and has no component yet
	height  int  // of the stack once it was pushed, or 0
}

// cycles returns the strongly connected components of some blocks, except lone
// blocks that do not lead to themselves. This is Tarjan's algorithm.
func cycles(blocks []*block) (found [][]*block) {
	var stack []*block
	var visit func(b *block) (lowest int)
	visit = func(b *block) int {
		if b.mark.height != 0 {
			return b.mark.height
		}
		stack = append(stack, b)
		b.mark.height = len(stack)
		lowest := b.mark.height
		for _, next := range b.successors {
			if next.mark.pending {
				lowest = min(lowest, visit(next))
			}
		}
		if lowest == b.mark.height {
			component := stack[lowest-1:]
			stack = stack[:lowest-1]
			for _, member := range component {
				member.mark.pending = false
			}
			if len(component) > 1 || slices.Contains(b.successors, b) {
				found = append(found, slices.Clone(component))
			}
		}
		return lowest
	}
	for _, b := range blocks {
		b.mark = componentMark{pending: true}
	}
	for _, b := range blocks {
		if b.mark.pending {
			visit(b)
		}
	}
	return found
}
