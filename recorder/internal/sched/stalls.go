//go:build linux && amd64

package sched

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
)

const (
	// A shorter wait is what it takes to wake a task at all, and for an idle core to wake.
	leastStall, leastIdleStall = 50 * time.Microsecond, time.Millisecond
	// A call that has lost less is not told of it.
	leastLoss = 200 * time.Microsecond

	maxStalls     = 1 << 14 // that are kept for calls which have yet to end
	maxWaiters    = 1 << 12
	maxCallStalls = 128
)

// A ledger works out who has waited for whom. Its times are monotonic ones.
type ledger struct {
	occupants map[uint16]recording.Task // by core
	waiters   []waiter
	stalls    []stall // in the order of their ends
}

type waiter struct {
	process, thread uint32
	core            uint16
	since           time.Duration
	preempted       bool
}

type stall struct {
	recording.Stall
	process uint32
}

func (s stall) end() time.Duration { return s.At + s.Span }

// reset is for a new window, before which anything may have happened.
func (l *ledger) reset() { l.occupants, l.waiters = map[uint16]recording.Task{}, nil }

func (l *ledger) take(e *kernelEvent) {
	now, task := time.Duration(e.Time), recording.Task{Process: e.Process, Thread: e.Thread}
	isIt := func(w waiter) bool { return w.process == e.Process && w.thread == e.Thread }
	switch e.Operation {
	case kernelOperationWOKEN, kernelOperationPREEMPTED:
		// A task that is about to sleep may be woken while it still runs.
		present := l.occupants[e.Core]
		runs := e.Operation == kernelOperationWOKEN && present.Process == e.Process && present.Thread == e.Thread
		if !runs && len(l.waiters) < maxWaiters && !slices.ContainsFunc(l.waiters, isIt) {
			l.waiters = append(l.waiters, waiter{e.Process, e.Thread, e.Core, now, e.Operation == kernelOperationPREEMPTED})
		}
		return
	case kernelOperationHAS_RUN:
		l.waiters = slices.DeleteFunc(l.waiters, isIt)
	case kernelOperationRUNS:
		for i := range l.waiters {
			// One that is moved to this core has waited for the other until now.
			if w := &l.waiters[i]; w.core == e.Core || isIt(*w) {
				l.charge(w, now)
			}
		}
		l.waiters = slices.DeleteFunc(l.waiters, isIt)
	}
	if e.Thread != 0 {
		task.Name = unix.ByteSliceToString(e.Name[:])
	}
	l.occupants[e.Core] = task
}

func (l *ledger) charge(w *waiter, now time.Duration) {
	by, known := l.occupants[w.core]
	lost := now - w.since
	if known && by.Process != w.process && lost >= leastStall && (by.Thread != 0 || lost >= leastIdleStall) {
		if len(l.stalls) == maxStalls {
			l.stalls = slices.Delete(l.stalls, 0, maxStalls/4)
		}
		l.stalls = append(l.stalls, stall{recording.Stall{
			At: w.since, Span: lost, Lost: lost, Thread: w.thread, CPU: int(w.core), Preempted: w.preempted, By: by,
		}, w.process})
	}
	w.since = now
}

// during returns a process's stalls within some time, counted from its start.
func (l *ledger) during(process uint32, from, to time.Duration) (found []recording.Stall) {
	var lost time.Duration
	for _, s := range l.stalls[sort.Search(len(l.stalls), func(i int) bool { return l.stalls[i].end() > from }):] {
		if s.process == process && s.At < to {
			at := max(s.At, from)
			s.At, s.Span, s.Lost = at-from, min(s.end(), to)-at, min(s.end(), to)-at
			found, lost = append(found, s.Stall), lost+s.Lost
		}
	}
	if lost < leastLoss {
		return nil
	}
	return condense(found, to-from)
}

// condense takes stalls together that are alike and near in time, until they are few enough. If that is not
// enough, the least are dropped.
func condense(stalls []recording.Stall, whole time.Duration) []recording.Stall {
	type likeness struct {
		period time.Duration
		thread uint32
		by     recording.Task
	}
	for period := max(whole/maxCallStalls, 1); len(stalls) > maxCallStalls && period <= 2*whole; period *= 2 {
		sums := map[likeness]recording.Stall{}
		for _, s := range stalls {
			like := likeness{s.At / period, s.Thread, recording.Task{Name: s.By.Name, Process: s.By.Process}}
			if sum, ok := sums[like]; ok {
				at := min(s.At, sum.At)
				s.At, s.Span, s.Lost = at, max(s.At+s.Span, sum.At+sum.Span)-at, s.Lost+sum.Lost
			}
			sums[like] = s
		}
		stalls = slices.Collect(maps.Values(sums))
	}
	slices.SortFunc(stalls, func(a, b recording.Stall) int { return cmp.Compare(b.Lost, a.Lost) })
	return stalls[:min(len(stalls), maxCallStalls)]
}
