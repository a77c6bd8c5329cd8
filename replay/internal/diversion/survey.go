//go:build linux && amd64

package diversion

import (
	"errors"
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
	effects  []recording.Effect
}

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
}

func (s *surveyor) run(from int) error {
	for addr := range s.Traps {
		s.exact.Trap(addr, nil)
	}
	for i := from; i < len(s.scene.Events); i++ {
		if s.timeline.Interrupted() {
			return timeline.ErrInterrupted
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
	case recording.Changes, recording.Child:
	default:
		c = nil
	}
	if s.last = c; c == nil {
		return nil
	} else if e.Kind == recording.Call || e.Kind == recording.Return {
		c.event, c.result, c.returned = i, e.Result, true
		delete(s.open, e.Thread)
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
		s.ordered[c.thread] = append(s.ordered[c.thread], index)
	}
	s.calls, s.queues[q], s.open[c.thread] = append(s.calls, c), append(s.queues[q], index), c
}
