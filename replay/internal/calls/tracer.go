//go:build linux && amd64

package calls

import (
	"encoding/binary"
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/stage"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// The general registers that are looked at.
const (
	rax = 0
	rbx = 3
	rsp = 4
	rbp = 5
	rsi = 6
	rdi = 7
	r14 = 14
)

// An Observer is told what happens, in order. Any of its functions may be nil.
type Observer struct {
	Crossed func(Crossing)
	// Switched is for a thread that leaves a goroutine, or takes one up. The other lane is its own.
	Switched func(at uint64, from, to *Lane)
	// Readied is for a lane that lets a goroutine go on.
	Readied func(at uint64, by, goroutine *Lane)
}

// A Tracer follows the calls of one stage.
type Tracer struct {
	*Tree
	Observer
	Lanes []*Lane
	Spans []Span // the longest, in the order in which they ended
	// Opening has the registers of each thread that there is before the first event.
	Opening map[uint32]executor.Registers

	stage   *stage.Stage
	sweep   *timeline.Sweep
	space   *image.Space
	opening *player.Guest // as it was before the first event

	thread  *thread // that runs
	lane    *Lane   // which that is on
	threads map[uint32]*thread

	now, settled, idle uint64
	unsettled          []int32 // nodes
	assuming           bool    // frames come and go that were not seen to
	maxSpans           int
	leastWeight        uint64

	taps   tapper
	python *python
	v8     *v8
	golang golang
}

type thread struct{ own, present *Lane }

// New returns a Tracer that keeps up to some number of spans. It takes over the stage's translator.
func New(s *stage.Stage, maxSpans int) (*Tracer, error) {
	sweep, err := s.Sweep()
	if err != nil {
		return nil, err
	}
	opening, err := s.Opening.Copy()
	if err != nil {
		return nil, err
	}
	t := &Tracer{
		Tree: NewTree(), Opening: map[uint32]executor.Registers{}, threads: map[uint32]*thread{}, maxSpans: maxSpans,
		stage: s, sweep: sweep, space: s.Library.Space(sweep.Guest()), opening: opening,
	}
	t.taps = newTapper(t)
	s.Translator.SetTapper(t.taps.tap)
	for _, id := range opening.Threads() {
		if err := opening.Select(id); err != nil {
			return nil, err
		} else if t.Opening[id], err = opening.FetchRegisters(); err != nil {
			return nil, opening.Explain(err)
		}
	}
	return t, nil
}

// Run goes through the stage. It calls passed after each event and what led to it, with the lane that had it.
func (t *Tracer) Run(progress func(share float64), passed func(event int, lane *Lane) error) error {
	for _, id := range t.opening.Threads() {
		t.assumeThread(id)
	}
	events := t.stage.Events
	t.choose(t.stage.ThreadAt(t.sweep.At()))
	t.sweep.Progress = progress
	err := t.sweep.Run(len(events), translate.Hooks{Tapped: t.tapped}, func(i int) error {
		t.advance(t.sweep.Now(0))
		if e := &events[i]; e.Thread != 0 {
			t.choose(e.Thread)
		}
		err := passed(i, t.lane)
		t.follow(&events[i])
		t.choose(t.stage.ThreadAt(t.sweep.At()))
		return err
	})
	if err == nil {
		t.finish()
	}
	return err
}

// Now returns the count of instructions so far.
func (t *Tracer) Now() uint64 { return t.now }

// LaneOf returns the one that a thread is on.
func (t *Tracer) LaneOf(id uint32) *Lane { return t.threadOf(id).present }

func (t *Tracer) newLane(thread uint32) *Lane {
	t.Lanes = append(t.Lanes, &Lane{Number: len(t.Lanes), Thread: thread})
	return t.Lanes[len(t.Lanes)-1]
}

func (t *Tracer) threadOf(id uint32) *thread {
	if t.threads[id] == nil {
		own := t.newLane(id)
		t.threads[id] = &thread{own, own}
	}
	return t.threads[id]
}

func (t *Tracer) choose(id uint32) {
	t.thread = t.threadOf(id)
	t.lane = t.thread.present
}

// assumeThread gives a thread the frames that it has at the start.
func (t *Tracer) assumeThread(id uint32) {
	t.choose(id)
	r, m := t.Opening[id], timeline.NewMemory(t.opening)
	frames := t.space.Unwind(m.Uint64, r[recording.RIP], r[rsp], r[rbp])
	for _, f := range frames {
		t.taps.meet(f.Module)
	}
	if len(frames) > 0 && frames[0].Module.IsGo() {
		t.golang.assumeRunning(t, m, &r)
	}
	if t.python == nil {
		t.assume(frames)
		return
	}
	inner := t.python.withinInterpreter(frames)
	t.assume(frames[inner:])
	t.python.assume(t, m, id, &r)
	t.assume(frames[:inner])
}

// assume takes frames with the innermost first.
func (t *Tracer) assume(frames []image.Frame) {
	t.assuming = true
	for i := len(frames) - 1; i >= 0; i-- {
		if f, ok := frames[i].Module.FunctionAt(frames[i].PC); ok && !isBuiltin(f) {
			t.enter(frames[i].SP, t.taps.function(frames[i].Module, f.Start))
		}
	}
	t.assuming = false
}

// follow does to the stacks what an event has.
func (t *Tracer) follow(e *recording.Event) {
	switch l := t.lane; {
	case e.Kind == recording.Signal:
		t.enterHandler(int(e.Number), stackPointerAfter(e))
	case (e.Kind == recording.Call || e.Kind == recording.Enter) && e.Number == unix.SYS_RT_SIGRETURN && l.handler() >= 0:
		t.truncate(l.handler())
	case e.Kind == recording.ThreadEnd:
		t.abandon()
	}
}

func (t *Tracer) enterHandler(signal int, sp uint64) {
	const stackBase, stackSize = 24, 40 // in the signal's frame
	l, m := t.lane, t.memory()
	if base, size := m.Uint64(sp+stackBase), m.Uint64(sp+stackSize); sp-base < size {
		l.handlerStack, l.handlerStackSize = base, size
	}
	function := t.Intern(Function{Name: "[" + syscalls.SignalName(signal) + "]", Language: Native})
	t.push(&l.natives, frame{place: l.place(sp), function: function, others: int32(len(l.scripts)), isHandler: true}, l.Node)
}

func stackPointerAfter(e *recording.Event) (sp uint64) {
	for _, f := range e.Effects {
		if f.Op == recording.SetRegisters && f.Value>>rsp&1 != 0 {
			sp = binary.LittleEndian.Uint64(f.Data[8*bits.OnesCount64(f.Value&(1<<rsp-1)):])
		}
	}
	return sp
}

// finish ends what is still under way, and describes the functions that have run.
func (t *Tracer) finish() {
	for _, t.lane = range t.Lanes {
		node := t.lane.Node
		t.abandon()
		t.lane.Node = node
	}
	t.taps.describe()
}

func (t *Tracer) tapped(step, _ uint64, tap *translate.Tap, values []uint64) {
	now, function := t.sweep.Now(step), int32(tap.Note>>noteShift)
	switch action(tap.Note) {
	case returns:
		t.advance(now + 1)
		t.leave(t.lane.place(values[0]))
	case enters:
		t.advance(now)
		t.enter(values[0], function)
	case entersAndReturns:
		t.advance(now)
		t.enter(values[0], function)
		t.advance(now + 1)
		t.leave(t.lane.place(values[0]))
	case callsStranger:
		t.advance(now + 1)
		t.enter(values[0]-8, function)
	case interprets:
		t.advance(now)
		t.python.interpret(t, function, values)
	case runsBytecode:
		t.python.runBytecode(t, now, values)
	case entersJavaScript:
		t.advance(now)
		t.v8.enter(t, values)
	case returnsFromJavaScript:
		t.advance(now + 1)
		t.leave(int64(values[0]))
		t.v8.leave(t, values[0])
	case frees:
		t.advance(now)
		t.enter(values[0], function)
		t.forget(values[1])
	case leavesGoroutine:
		t.advance(now)
		t.golang.leave(t)
	case resumesGoroutine:
		t.advance(now + 1)
		t.golang.resume(t, values)
	case readiesGoroutine:
		t.advance(now)
		t.enter(values[0], function)
		t.golang.ready(t, values[1])
	}
}

// forget is told the argument of a function after which an address may mean another script function.
func (t *Tracer) forget(argument uint64) {
	if t.python != nil {
		t.python.forget(argument)
	}
	if t.v8 != nil {
		t.v8.collect(argument)
	}
}

// memory gives the guest's as it is now, which is somewhat after the tap that is being handled.
func (t *Tracer) memory() *timeline.Memory { return timeline.NewMemory(t.sweep.Guest()) }
