//go:build linux && amd64

package diversion

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A Survey says how to learn, from the exact replay, what a Script needs and the log lacks.
type Survey struct {
	// Site names the code that is reading a clock. A diversion reads clocks more often than the recorded
	// run did, so each site gets the readings that it got then.
	Site func(m *timeline.Memory, r *executor.Registers) uint64
	// Traps are each called with a copy of the guest, when that first gets to an address.
	Traps map[uint64]func(*Diversion)
}

// A recordedCall is a system call of a scene, from its entry to its return.
type recordedCall struct {
	event    int // at which it returned
	thread   uint32
	number   uint32
	args     [6]uint64
	result   int64
	returned bool
	ordered  bool // it is neither a clock nor incidental
	effects  []recording.Effect
	signals  []signal // that came after it, and before the next ordered call
}

type signal struct{ number, handler uint64 }

// A queue holds calls that are alike, and so come in their recorded order.
type queue struct {
	number uint32
	first  uint64 // argument, if that is a small number such as a descriptor
	thread uint32 // these two are only for clocks
	site   uint64
}

func queueOf(number uint32, first uint64) queue {
	if first >= 1<<16 || syscalls.Arity(number) == 0 {
		first = 0
	}
	return queue{number: number, first: first}
}

// A plan is what all copies of a Script share.
type plan struct {
	// Hurried means that clock readings were left out.
	Hurried bool

	scene        *player.Scene
	site         func(*timeline.Memory, *executor.Registers) uint64
	calls        []*recordedCall
	queues       map[queue][]int // indexes in calls
	clocks       map[queue][]int // the same for all sites and threads together
	ordered      map[uint32][]int
	instructions map[uint64][]int // events, by address
}

// surveyor replays the rest of a scene exactly, and fills a plan.
type surveyor struct {
	*plan
	Survey
	timeline *timeline.Timeline
	exact    *Diversion // only for its guest and its traps
	open     map[uint32]*recordedCall
	last     *recordedCall // which a Changes event goes on with
	answered *recordedCall // the latest that is ordered

	repeats int // of clock readings, in all of the scene
}

func (s *surveyor) run(from int) error {
	for addr := range s.Traps {
		s.exact.Trap(addr, nil)
	}
	for i := range s.scene.Events {
		if s.isRepeat(i) {
			s.repeats++
		}
	}
	for i := from; i < len(s.scene.Events); i++ {
		if s.timeline.Interrupted() {
			return timeline.ErrInterrupted
		}
		if passed, err := s.passSpin(i); err != nil {
			return err
		} else if passed {
			continue
		}
		registers, err := s.play(i)
		if err == nil {
			err = s.note(i, &registers)
		}
		if err != nil {
			return s.exact.Guest.Explain(err)
		}
	}
	return s.exact.Guest.Await()
}

// passSpin plays an event with no note of it, if it is one of very many clock readings in a row. Each
// costs a diversion a thousand times what it cost the recorded run, so a loop that waits for a time is
// given only some, and ends after fewer passes.
func (s *surveyor) passSpin(i int) (passed bool, err error) {
	const most, kept = 10_000, 1000
	if s.repeats <= most || !s.isRepeat(i) || i%(s.repeats/kept) == 0 {
		return false, nil
	}
	s.Hurried = true
	return true, s.exact.Guest.Play(i)
}

// isRepeat reports whether an event reads a clock just as those before and after it do.
func (s *surveyor) isRepeat(i int) bool {
	events := s.scene.Events
	alike := func(other *recording.Event) bool {
		e := &events[i]
		return other.Kind == recording.Call && other.Number == e.Number && other.Thread == e.Thread && slices.Equal(other.Args, e.Args)
	}
	return i > 0 && i+1 < len(events) && IsClock(events[i].Number) && alike(&events[i-1]) && alike(&events[i]) && alike(&events[i+1])
}

// play returns the registers with which the event's thread arrived, if it is one that makes a call.
func (s *surveyor) play(i int) (executor.Registers, error) {
	const slowdown, grace = 20, 5 * time.Second
	e, d := &s.scene.Events[i], s.exact
	if !e.Kind.Arrives() || e.Kind == recording.Step {
		return executor.Registers{}, d.Guest.Play(i)
	} else if err := errors.Join(d.Guest.Ready(), d.Guest.Select(e.Thread)); err != nil {
		return executor.Registers{}, err
	}
	for {
		stop, err := d.Guest.Enter(grace + slowdown*s.timeline.Took(i))
		d.Memory.Forget()
		pc := stop.Registers[recording.RIP] - 1
		trap, isTrap := d.traps[pc]
		if err != nil {
			return stop.Registers, err
		} else if !isTrap || stop.Arrival != uint64(unix.SIGTRAP) {
			return stop.Registers, d.Guest.Conclude(i, stop.Arrival, &stop.Registers)
		}
		delete(d.traps, pc)
		d.Patch(pc, []byte{trap.original})
		stop.Registers[recording.RIP] = pc
		d.Guest.SetAllRegisters(&stop.Registers)
		if err := s.visit(e.Thread, s.Traps[pc]); err != nil {
			return stop.Registers, err
		}
	}
}

func (s *surveyor) visit(thread uint32, reached func(*Diversion)) error {
	guest, err := s.exact.Guest.Copy()
	if err != nil {
		return err
	}
	d := Of(guest, Closed{})
	defer d.Close()
	if _, err = d.Adopt(thread); err == nil {
		reached(d)
	}
	return err
}

func (s *surveyor) note(i int, registers *executor.Registers) error {
	e, c := &s.scene.Events[i], s.last
	switch e.Kind {
	case recording.Call, recording.Enter:
		c = &recordedCall{thread: e.Thread, number: e.Number}
		for k := range c.args {
			c.args[k] = (&Thread{Registers: *registers}).Arg(k)
		}
		s.add(c, registers)
	case recording.Return:
		c = s.open[e.Thread]
	case recording.Instruction:
		s.instructions[e.Address], c = append(s.instructions[e.Address], i), nil
	case recording.Signal:
		s.noteSignal(e)
		c = nil
	case recording.Changes, recording.Child:
	default:
		c = nil
	}
	if s.last = c; c == nil {
		return nil
	} else if e.Kind == recording.Call || e.Kind == recording.Return {
		c.event, c.result, c.returned = i, e.Result, true
		if delete(s.open, e.Thread); c.ordered {
			s.answered = c
		}
	}
	for _, f := range e.Effects {
		// What a diversion writes to a file is not kept for it to read back.
		if f.Op == recording.Copy && f.Source.Kind == recording.Shared {
			s.exact.Memory.Forget()
			f = recording.Effect{Op: recording.Write, Addr: f.Addr, Data: s.exact.Memory.Bytes(f.Addr, int(min(f.Size, 1<<30)))}
		}
		c.effects = append(c.effects, f)
	}
	return nil
}

func (s *surveyor) add(c *recordedCall, registers *executor.Registers) {
	if delete(s.open, c.thread); isOwn(c.number, func(i int) uint64 { return c.args[i] }) {
		return
	}
	q, index := queueOf(c.number, c.args[0]), len(s.calls)
	if IsClock(c.number) {
		s.clocks[q] = append(s.clocks[q], index)
		q.thread, q.site = c.thread, s.Site(s.exact.Memory, registers)
	} else if !isIncidental(c.number) {
		s.ordered[c.thread], c.ordered = append(s.ordered[c.thread], index), true
	}
	s.calls, s.queues[q], s.open[c.thread] = append(s.calls, c), append(s.queues[q], index), c
}

func (s *surveyor) noteSignal(e *recording.Event) {
	var registers executor.Registers
	setRegisters(&registers, e.Effects)
	if s.answered != nil && registers[recording.RIP] != 0 {
		s.answered.signals = append(s.answered.signals, signal{uint64(e.Number), registers[recording.RIP]})
	}
}

func setRegisters(registers *executor.Registers, effects []recording.Effect) {
	for _, f := range effects {
		for r, values := 0, f.Data; f.Op == recording.SetRegisters && r < recording.NumRegisters; r++ {
			if f.Value>>r&1 != 0 {
				registers[r], values = le.Uint64(values), values[8:]
			}
		}
	}
}
