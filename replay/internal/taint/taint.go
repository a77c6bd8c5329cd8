//go:build linux && amd64

// Package taint finds the branches and the addresses of a replay that depend on a secret.
//
// Each byte of memory and of a register is marked if it was computed from the secret. Moves keep the marks
// byte for byte; any other instruction marks all that it writes if anything that it reads is marked. A branch
// that is decided by a marked value, or an address that is made of one, can be told from outside by its timing.
//
// It follows data and not control, and only what this one run did. So it may miss what another input would
// show, and it may flag a value from which the secret has cancelled out.
package taint

import (
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/distillate"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// A Kind is a way in which a secret shows.
type Kind string

// The kinds.
const (
	Branch  Kind = "branch"
	Address Kind = "address"
	// Overread is a branch on a vector that has the secret only after its start. Functions on strings read whole
	// vectors, and it is not known here whether the string had ended by then.
	Overread Kind = "overread"
)

// maxCallers bounds the calls that are remembered of a thread.
const maxCallers = 1024

// A Tracker follows marks through the threads of one guest.
type Tracker struct {
	// Leaked is told of each instruction that gives the secret away, with the calls that led there, the
	// outermost first. Those are valid only during the call.
	Leaked func(kind Kind, pc uint64, callers []Call)
	// Reads is how often marked memory has been read.
	Reads uint64

	memory  shadow
	fixed   [][2]uint64 // ranges that are secret whatever is written there
	threads map[uint32]*thread
	thread  *thread
}

// A Call is an instruction that has made one.
type Call struct{ PC, sp uint64 }

type registers struct {
	marked x86.Registers
	masks  [64]uint64    // of those
	lanes  x86.Registers // of those, the ones that say which lanes of a vector have matched; their masks are the vector's
}

type thread struct {
	registers
	callers     []Call
	interrupted []registers
}

// Mark says that some memory holds the secret now.
func (t *Tracker) Mark(addr, size uint64) { t.memory.store(addr, size, all) }

// Fix says that some memory always does.
func (t *Tracker) Fix(addr, size uint64) {
	t.fixed = append(t.fixed, [2]uint64{addr, size})
	t.Mark(addr, size)
}

// Choose says which thread runs next.
func (t *Tracker) Choose(id uint32) {
	if t.threads == nil {
		t.threads = map[uint32]*thread{}
	}
	if t.threads[id] == nil {
		t.threads[id] = new(thread)
	}
	t.thread = t.threads[id]
}

// Follow is told of each event. What those write comes from outside, and is clean.
func (t *Tracker) Follow(e *recording.Event) {
	const rax, r11 = 0, 11
	t.Choose(e.Thread)
	switch th := t.thread; {
	case e.Kind == recording.Signal && len(th.interrupted) < maxCallers:
		th.interrupted, th.marked = append(th.interrupted, th.registers), 0
	case e.Kind == recording.Call && e.Number == unix.SYS_RT_SIGRETURN && len(th.interrupted) > 0:
		last := len(th.interrupted) - 1
		th.registers, th.interrupted = th.interrupted[last], th.interrupted[:last]
	case e.Kind == recording.Call, e.Kind == recording.Enter:
		th.marked &^= x86.General(rax) | x86.General(rcx) | x86.General(r11)
	case e.Kind == recording.ThreadEnd:
		delete(t.threads, e.Thread)
	}
	// A jump writes what the thread has just computed.
	for i := 0; i < len(e.Effects) && (e.Kind == recording.Call || e.Kind == recording.Return || e.Kind == recording.Signal); i++ {
		switch f := &e.Effects[i]; f.Op {
		case recording.Write, recording.Copy, recording.Map, recording.Unmap, recording.Discard:
			t.memory.clear(f.Addr, max(f.Size, uint64(len(f.Data))))
		case recording.Remap:
			t.memory.copy(f.Offset, f.Addr, min(f.Size, f.Value, 1<<32))
		}
	}
	t.refix(0, all)
}

func (t *Tracker) refix(addr, size uint64) {
	for _, f := range t.fixed {
		if from, to := max(addr, f[0]), min(addr+size, f[0]+f[1]); from < to {
			t.Mark(from, to-from)
		}
	}
}

// Hooks returns those with which the guest is to be run.
func (t *Tracker) Hooks() translate.Hooks {
	return distillate.Hooks(func(step uint64, b *translate.Block, accesses []distillate.Access) {
		rules := distillate.Memo(b, rulesOf).each
		for i := range min(b.Count, len(rules)) {
			own := 0
			for own < len(accesses) && accesses[own].Step == step+uint64(i) {
				own++
			}
			if r := &rules[i]; !r.ignored && (own > 0 || t.thread.marked != 0) {
				t.apply(r, accesses[:own])
			}
			accesses = accesses[own:]
		}
	})
}

// maskOf returns the marks of some registers together.
func (r *registers) maskOf(some x86.Registers) (mask uint64) {
	for rest := uint64(r.marked & some); rest != 0; rest &= rest - 1 {
		mask |= r.masks[bits.TrailingZeros64(rest)]
	}
	return mask
}

// judge reports whether an instruction has chosen the next by the secret.
func (t *Tracker) judge(r *rule, loaded uint64, hasLanes bool) bool {
	th := t.thread
	mask, byLanes := th.maskOf(r.decides), th.marked&r.decides&^th.lanes == 0
	switch {
	case r.searches:
		mask, byLanes = mask|loaded, r.decides&x86.AllVector != 0
	case r.flow != x86.Next && loaded != 0:
		mask = all
	// A search with vectors is a loop with a branch for each byte.
	case r.findsBit && hasLanes:
		mask = th.maskOf(r.sources)
	}
	if mask != 0 && mask&1 == 0 && byLanes {
		t.Leaked(Overread, r.pc, th.callers)
	} else if mask != 0 {
		t.Leaked(Branch, r.pc, th.callers)
	}
	return mask != 0
}

func (t *Tracker) apply(r *rule, accesses []distillate.Access) {
	th := t.thread
	var loaded uint64
	for _, a := range accesses {
		if a.Kind != distillate.Write {
			loaded |= t.memory.load(a.Addr, a.Size)
		}
	}
	if loaded != 0 {
		t.Reads++
	}
	mask, isIndexed := th.maskOf(r.sources)|loaded, th.marked&r.addresses != 0
	if isIndexed {
		t.Leaked(Address, r.pc, th.callers)
	}
	hasLanes := mask != 0 && (r.gathersLanes || loaded == 0 && th.marked&r.sources&^th.lanes == 0)
	// What a search finds is a length. If that were marked, so would be every pointer behind a secret in a request.
	if t.judge(r, loaded, hasLanes) && (r.searches || r.findsBit) || r.flow != x86.Next {
		mask = 0
		th.transfer(r, accesses)
	} else if isIndexed || mask != 0 && !r.copies && !hasLanes {
		mask = all
	}
	for _, a := range accesses {
		if a.Kind == distillate.Read {
			continue
		} else if r.copies && a.Size > 64 && !isIndexed {
			t.memory.copy(a.Addr, accesses[0].Addr, a.Size)
		} else if hasLanes {
			t.memory.store(a.Addr, a.Size, all)
		} else {
			t.memory.store(a.Addr, a.Size, mask)
		}
		t.refix(a.Addr, a.Size)
	}
	if th.lanes &^= r.targets; hasLanes && mask != 0 {
		th.lanes |= r.targets
	}
	if th.marked &^= r.targets; mask != 0 {
		th.marked |= r.targets
		for bit := range r.targets.Bits() {
			th.masks[bit] = mask
		}
	}
}

// transfer keeps track of calls, by where their return addresses lie.
func (th *thread) transfer(r *rule, accesses []distillate.Access) {
	isCall := r.flow == x86.Call || r.flow == x86.IndirectCall
	if len(accesses) == 0 || !isCall && r.flow != x86.Return {
		return
	}
	sp := accesses[len(accesses)-1].Addr
	for n := len(th.callers); n > 0 && th.callers[n-1].sp <= sp; n-- {
		th.callers = th.callers[:n-1]
	}
	if isCall && len(th.callers) < maxCallers {
		th.callers = append(th.callers, Call{r.pc, sp})
	}
}
