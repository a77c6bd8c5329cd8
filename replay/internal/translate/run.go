//go:build linux && amd64

package translate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

const (
	// MaxSteps is the most that one run may be asked for.
	MaxSteps = 1 << 30
	// entryTime is far more than those take, unless one of them copies gigabytes.
	entryTime = time.Minute
	// foresight is how many blocks that are sure to be needed next are translated along with one.
	foresight = 8
	// maxIdle is more entries than one instruction can need.
	maxIdle = 16
)

var errTampered = errors.New("the guest has interfered with its translation")

// An Outcome says why a run ended.
type Outcome int

// The outcomes.
const (
	Spent   Outcome = iota // it has run as many instructions as it was asked for
	Arrived                // the next instruction leaves the guest's code. Its taps have been passed.
	Stopped                // by Hooks.Stop
)

type run struct {
	*Translator
	Hooks
	guest     *player.Guest
	registers *executor.Registers
	steps     uint64
	next      request
	stoppedBy *Tap
}

// Run executes at most limit instructions of a guest's selected thread, whose registers it is given
// and keeps up to date. It returns how many that were.
func (t *Translator) Run(g *player.Guest, registers *executor.Registers, limit uint64, h Hooks) (uint64, Outcome, error) {
	if err := g.Ready(); err != nil {
		return 0, Spent, err
	}
	defer g.SetAllRegisters(registers)
	r := &run{Translator: t, Hooks: h, guest: g, registers: registers}
	for limit, idle := min(limit, MaxSteps), 0; r.steps < limit; idle++ {
		before := r.steps
		if outcome, err := r.advance(limit - r.steps); outcome != Spent || err != nil {
			return r.steps, outcome, err
		} else if r.steps != before {
			idle = 0
		} else if idle == maxIdle {
			return r.steps, Spent, errTampered
		}
	}
	return r.steps, Spent, nil
}

// advance enters the cache once.
func (r *run) advance(left uint64) (Outcome, error) {
	q := r.next
	r.next, q.addr, q.mode = request{}, r.registers[recording.RIP], r.mode()
	budget := uint64(full)
	if q.length == 0 && left < maxInsts {
		q.length = int(left)
	} else if q.length == 0 {
		budget += left - maxInsts // so no block runs past the end
	}
	if !r.hasRoom() {
		r.flush()
	}
	if q.length != 0 {
		defer func(exits, sites int) { r.exits, r.sites = r.exits[:exits], r.sites[:sites] }(len(r.exits), len(r.sites))
	}
	b, err := r.find(q)
	if b == nil {
		return Arrived, err
	}

	r.put(slotBudget, budget)
	r.put(slotExit, 0)
	r.put(slotLatest, noValue)
	r.put(slotSettled, noValue)
	r.put(slotCursor, r.address+traceStart)
	inside := *r.registers
	inside[recording.RIP] = r.address + uint64(b.entry)
	r.guest.SetAllRegisters(&inside)
	stop, err := r.guest.Enter(entryTime)
	if err != nil {
		return Spent, err
	}

	began := r.steps
	*r.registers, r.steps = stop.Registers, r.steps+budget-r.get(slotBudget)
	kind, err := r.recover(&stop, b, q)
	if err == nil && r.steps-began > left {
		err = errTampered
	} else if err == nil {
		err = r.readTrace(began, budget)
	}
	switch {
	case err != nil:
		return Spent, err
	case kind == exitArrival:
		return Arrived, nil
	case kind == exitStop:
		return r.stop()
	}
	return Spent, nil
}

func (r *run) find(q request) (*block, error) {
	if b, ok := r.variant(q.mode).blocks[q.addr]; ok && q.length == 0 {
		return b, nil
	}
	reader := &codeReader{Translator: r.Translator, guest: r.guest}
	b, err := r.compile(reader, q)
	if b == nil || b.variant == nil {
		return b, err
	}
	queue := r.compiler.successors(nil)
	for i := 0; i < min(len(queue), foresight) && r.hasRoom() && err == nil; i++ {
		if q.addr = queue[i]; b.variant.blocks[q.addr] == nil && r.pages[q.addr/pageSize] != nil {
			_, err = r.compile(reader, q)
			queue = r.compiler.successors(queue)
		}
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// successors appends where the block that was last compiled leads, if it runs to its end.
func (c *compiler) successors(queue []uint64) []uint64 {
	last := &c.decoded[len(c.decoded)-1]
	if last.Flow == x86.Jump || last.Flow == x86.Call {
		queue = append(queue, last.Target(c.pc-uint64(last.Len)))
	}
	if last.Flow.FallsThrough() {
		queue = append(queue, c.pc)
	}
	return queue
}

// recover turns the state in which the cache was left into the guest's.
func (r *run) recover(stop *executor.Stop, entered *block, q request) (exitKind, error) {
	if stop.Arrival == executor.ArrivalTimeout {
		return exitNone, fmt.Errorf("a thread has taken over %v for fewer than %d instructions", entryTime, MaxSteps)
	} else if stop.Arrival != executor.ArrivalProbe {
		return r.recoverFromFault(stop, entered, q)
	}
	id := uint32(r.get(slotExit))
	if id == 0 || int(id) >= len(r.exits) {
		return exitNone, errTampered
	}
	e := r.exits[id]
	if e.kind == exitDirect {
		r.giveBack(1 << rcx)
		r.registers[recording.RIP] = e.target
		return e.kind, nil
	}
	r.giveBack(1<<rax | 1<<rcx)
	switch target := r.get(slotTarget); {
	case e.kind == exitIndirect && int64(target)<<16>>16 == int64(target):
		r.registers[recording.RIP] = target
		return e.kind, nil
	case e.kind == exitIndirect: // to what is no address, so that the jump itself faults
		r.steps -= uint64(e.index) + 1
		r.registers[rsp] -= uint64(int64(e.pops))
		e.kind = exitArrival
	case e.kind == exitStale:
		r.discard(e.block)
	}
	r.stoppedBy = e.tap
	r.standAt(e.block, int(e.index))
	return e.kind, nil
}

func (r *run) recoverFromFault(stop *executor.Stop, b *block, q request) (exitKind, error) {
	offset := stop.Registers[recording.RIP] - r.address
	if b.variant != nil && offset < executor.CacheSize {
		b = r.blockAround(int(offset))
	}
	if b == nil || offset < uint64(b.insts[0].start) || offset >= uint64(b.end) {
		return exitNone, errTampered
	}
	index, _ := slices.BinarySearchFunc(b.insts, offset, func(p placedInst, offset uint64) int { return int(p.start) - int(offset) - 1 })
	index--
	r.standAt(b, index)
	if placed := b.insts[index]; offset >= uint64(placed.body) {
		r.giveBack(placed.borrows)
		return exitArrival, nil
	}
	r.giveBack(1<<rax | 1<<rcx)
	traceIsFull := stop.Fault-(r.address+traceEnd) < pageSize
	if q.bare || traceIsFull && q.resumed {
		return exitNone, errTampered
	}
	r.next = request{length: 1, resumed: true, bare: !traceIsFull}
	return exitNone, nil
}

func (r *run) standAt(b *block, index int) {
	r.steps += uint64(index)
	r.registers[recording.RIP] = b.addr + uint64(b.insts[index].offset)
}

func (r *run) giveBack(registers uint16) {
	for i := range 16 {
		if registers>>i&1 != 0 {
			r.registers[i] = r.get(slotBorrowed + 8*i)
		}
	}
}

func (r *run) stop() (Outcome, error) {
	r.next = request{length: 1, resumed: true}
	if r.Stop == nil {
		return Spent, nil
	}
	r.guest.SetAllRegisters(r.registers)
	if end, err := r.Stop(r.steps, r.stoppedBy); end || err != nil {
		return Stopped, err
	}
	return Spent, nil
}
