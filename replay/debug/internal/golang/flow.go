//go:build linux && amd64

package golang

import (
	"slices"

	"github.com/reprise-faas/reprise/internal/x86"
)

// maxFunction bounds the code of one that is followed.
const maxFunction = 1 << 20

// A flow says which of a function's instructions may follow which.
type flow struct {
	pcs  []uint64 // in order
	next [][]int

	plain, jumpedTo []bool // a plain one neither branches nor calls
}

func (p *Program) flowOf(f function) (w flow) {
	code, text := make([]byte, min(f.end-f.entry, maxFunction)), p.module.ELF.Section(".text")
	size, _ := text.ReadAt(code, int64(f.entry-p.module.Bias-text.Addr))
	var insts []x86.Inst
	for at := 0; at < size; {
		inst, err := x86.Decode(code[at:size])
		if err != nil {
			break
		}
		w.pcs, insts, at = append(w.pcs, f.entry+uint64(at)), append(insts, inst), at+int(inst.Len)
	}
	w.next, w.plain, w.jumpedTo = make([][]int, len(insts)), make([]bool, len(insts)), make([]bool, len(insts))
	follows := make([]bool, len(insts)+1)
	for i, inst := range insts {
		if w.plain[i] = inst.Flow == x86.Next; inst.Flow.FallsThrough() && i+1 < len(insts) {
			w.next[i], follows[i+1] = append(w.next[i], i+1), true
		}
		if target, ok := slices.BinarySearch(w.pcs, inst.Target(w.pcs[i])); ok && inst.Flow.HasTarget() && inst.Flow != x86.Call {
			w.next[i], follows[target], w.jumpedTo[target] = append(w.next[i], target), true, true
		}
	}
	// A switch's table may lead to whatever nothing else leads to.
	for i, inst := range insts {
		for k := 1; inst.Flow == x86.IndirectJump && k < len(insts); k++ {
			if !follows[k] {
				w.next[i] = append(w.next[i], k)
			}
		}
	}
	return w
}

// meeting returns the instruction of a run that the most ways into it pass. That is its first, unless a jump skips
// some plain ones there, as those that reload a register after a call.
func (w flow) meeting(r run) uint64 {
	i, _ := slices.BinarySearch(w.pcs, r.start)
	pc := r.start
	for ; i+1 < len(w.pcs) && w.pcs[i+1] < r.end && w.plain[i]; i++ {
		if w.jumpedTo[i+1] {
			pc = w.pcs[i+1]
		}
	}
	return pc
}

// firstOf returns those of some instructions that can be reached before any of the others. If none is known
// to be, that is the lowest.
func (w flow) firstOf(pcs []uint64) map[uint64]bool {
	first, seen := map[uint64]bool{}, make([]bool, len(w.pcs))
	for queue := make([]int, min(len(w.pcs), 1)); len(queue) > 0 && len(pcs) > 1; queue = queue[1:] {
		if i := queue[0]; seen[i] {
			continue
		} else if seen[i] = true; slices.Contains(pcs, w.pcs[i]) {
			first[w.pcs[i]] = true
		} else {
			queue = append(queue, w.next[i]...)
		}
	}
	if len(first) == 0 {
		first[pcs[0]] = true
	}
	return first
}
