//go:build linux && amd64

package calls

import (
	"slices"

	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// Offsets in the runtime's g, which have not changed since long before Go 1.17 gave it a register.
const gStackLow, gStackHigh, gMachine, gSavedSP = 0, 8, 48, 56

// golang follows Go's scheduler. A thread leaves a goroutine only through mcall or morestack, and takes
// one up only through gogo.
type golang struct {
	goroutines map[uint64]*Lane // by their g
}

func tapScheduler(symbol string, function int32) *translate.Tap {
	switch symbol {
	case "runtime.mcall", "runtime.morestack", "runtime.morestack.abi0":
		return newTap(leavesGoroutine, function)
	case "runtime.ready":
		return newTap(readiesGoroutine, function, translate.Register(rax))
	}
	return nil
}

// tapResumption is for the jump that ends gogo.
func tapResumption() *translate.Tap {
	return newTap(resumesGoroutine, 0, translate.Register(rbp), translate.Register(rbx), translate.Register(r14),
		translate.Field(r14, gStackLow), translate.Field(r14, gStackHigh))
}

func (g *golang) laneOf(t *Tracer, addr uint64) *Lane {
	if g.goroutines[addr] == nil {
		g.goroutines[addr] = t.newLane(0)
	}
	return g.goroutines[addr]
}

func (t *Tracer) switchTo(l *Lane) {
	if t.Switched != nil && l != t.lane {
		t.Switched(t.now, t.lane, l)
	}
	t.thread.present, t.lane = l, l
}

// assumeRunning puts a thread on the goroutine that it has at the start, though it may be on another stack
// for the moment. Its m names three: the scheduler's, that for signals, and then the present one.
func (g *golang) assumeRunning(t *Tracer, m *timeline.Memory, r *executor.Registers) {
	const searched = 40
	var named []uint64
	for i, machine := uint64(0), m.Uint64(r[r14]+gMachine); i < searched && machine != 0; i++ {
		if addr := m.Uint64(machine + 8*i); m.Uint64(addr+gMachine) == machine && m.Uint64(addr+gStackLow) < m.Uint64(addr+gStackHigh) &&
			addr-machine >= 8*searched && !slices.Contains(named, addr) {
			named = append(named, addr)
		}
	}
	if len(named) >= 3 {
		l := g.laneOf(t, named[2])
		l.low, l.high, t.thread.present, t.lane = m.Uint64(named[2]+gStackLow), m.Uint64(named[2]+gStackHigh), l, l
	}
}

func (g *golang) leave(t *Tracer) {
	l := t.lane
	if l == t.thread.own {
		return
	}
	t.switchTo(t.thread.own)
	// The runtime gives a goroutine's g to a later one, which gets its lane too.
	if n := len(l.natives); n > 0 && t.Functions[l.natives[n-1].function].Name == "runtime.goexit1" {
		t.lane = l
		t.truncate(0)
		t.lane = t.thread.own
	}
}

func (g *golang) resume(t *Tracer, values []uint64) {
	sp, bp, pc, addr, low, high := values[0], values[1], values[2], values[3], values[4], values[5]
	if t.lane == t.thread.own {
		t.truncate(0) // the scheduler's calls never return
	}
	l := g.laneOf(t, addr)
	isNew := l.high == 0
	for i := range l.natives {
		l.natives[i].place += int64(high - l.high)
	}
	l.low, l.high = low, high
	previous := t.lane
	t.lane = l
	// It has not run since the start, so its stack is still as it was then.
	if m := timeline.NewMemory(t.opening); isNew && m.Uint64(addr+gSavedSP) == sp {
		t.assume(t.space.Unwind(m.Uint64, pc-1, sp, bp))
	}
	t.leave(int64(sp) - 1)
	t.lane = previous
	t.switchTo(l)
}

func (g *golang) ready(t *Tracer, addr uint64) {
	if t.Readied != nil {
		t.Readied(t.now, t.lane, g.laneOf(t, addr))
	}
}
