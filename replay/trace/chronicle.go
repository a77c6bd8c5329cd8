//go:build linux && amd64

package trace

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/calls"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// maxMarks bounds how many moves of goroutines are followed.
const maxMarks = 1 << 20

// A chronicle turns events, and the moves of goroutines between them, into what each lane did.
type chronicle struct {
	*story
	stage  *stage.Stage
	tracer *calls.Tracer
	names  descriptors

	clock   time.Duration            // the end of the last event
	stopped map[uint32]time.Duration // since when each thread that is in no call has not run
	inCall  map[uint32]*openCall
	wakes   map[uint64]wake // the latest, by futex
	nudge   wake            // the latest write that may be meant to end a poll
	// retried has the waits for a futex that have timed out, and that a lane may yet take up again.
	retried map[*lane]retry

	marks     []mark // of the present stretch
	markCount int
	parked    map[*lane]*wait
	lastLeft  *lane // the goroutine that was the last to be left, unless an event has come since
}

type openCall struct {
	lane   *lane
	from   time.Duration
	node   int32
	number uint32
	args   [6]uint64
}

type wake struct {
	by *lane
	at time.Duration
}

type retry struct {
	futex uint64
	first int // among the lane's waits
}

// A mark is a switch from one lane to another, or one that readies another.
type mark struct {
	count     uint64
	from, to  *calls.Lane
	node      int32 // of the one that is a goroutine
	isReadied bool
}

func newChronicle(s *story, st *stage.Stage, tracer *calls.Tracer) *chronicle {
	c := &chronicle{
		story: s, stage: st, tracer: tracer, names: descriptors{1: "stdout", 2: "stderr"}, clock: st.Events[0].Time,
		stopped: map[uint32]time.Duration{}, inCall: map[uint32]*openCall{}, wakes: map[uint64]wake{},
		retried: map[*lane]retry{}, parked: map[*lane]*wait{},
	}
	tracer.Switched = func(at uint64, from, to *calls.Lane) {
		m := mark{count: at, from: from, to: to, node: from.Node}
		if to.Thread == 0 {
			m.node = to.Node
		}
		c.addMark(m)
	}
	tracer.Readied = func(at uint64, by, goroutine *calls.Lane) {
		c.addMark(mark{count: at, from: by, to: goroutine, isReadied: true})
	}
	return c
}

func (c *chronicle) addMark(m mark) {
	if c.markCount++; c.markCount < maxMarks {
		c.marks = append(c.marks, m)
	} else if c.markCount == maxMarks {
		c.stage.Remark("goroutines have changed over %d times; their waits from here on count as computation", maxMarks)
		clear(c.parked)
	}
}

func (c *chronicle) laneOf(l *calls.Lane) *lane {
	for len(c.lanes) <= l.Number {
		c.lanes = append(c.lanes, &lane{name: laneName(c.tracer.Lanes[len(c.lanes)])})
	}
	return c.lanes[l.Number]
}

func (c *chronicle) passed(i int, l *calls.Lane) error {
	e := &c.stage.Events[i]
	if i == 0 {
		c.assumeCalls()
	}
	if player.Runs(e) {
		c.noteStretch(e, l)
	} else {
		c.tracer.Idle(e.Time - c.clock)
	}
	c.clock = max(c.clock, e.Time+e.Duration)
	c.tracer.Idle(e.Duration)
	if isCall(e) {
		call := &openCall{lane: c.laneOf(l), from: e.Time, node: l.Node, number: e.Number}
		copy(call.args[:], e.Args)
		c.inCall[e.Thread] = call
		c.names.noteEntry(call, e)
		delete(c.stopped, e.Thread)
	}
	if call := c.inCall[e.Thread]; call != nil && (e.Kind == recording.Call || e.Kind == recording.Return) {
		c.endCall(call, e)
	}
	switch inv := c.stage.Invocation; {
	case e.Kind == recording.ThreadStart && c.inCall[e.Thread] == nil:
		c.stopped[e.Thread] = e.Time
	case e.Kind == recording.ThreadEnd:
		c.noteEnd(e, c.laneOf(l))
	case inv == nil || inv.Stream != 0:
		if player.Runs(e) {
			c.answerer = c.laneOf(l)
		}
	case i == 0 || c.stage.Number(i) == inv.Response.Last:
		c.answerer = c.laneOf(l)
	}
	return nil
}

// assumeCalls finds those that are under way at the start. Their threads are still as they made them.
func (c *chronicle) assumeCalls() {
	const rax, rdx, rsi, rdi, r8, r9, r10 = 0, 2, 6, 7, 8, 9, 10
	runsFirst := map[uint32]bool{}
	for i := range c.stage.Events {
		e := &c.stage.Events[i]
		if _, known := runsFirst[e.Thread]; !known && (player.Runs(e) || e.Kind == recording.Return) {
			runsFirst[e.Thread] = player.Runs(e)
		}
	}
	for id, r := range c.tracer.Opening {
		if l := c.tracer.LaneOf(id); runsFirst[id] {
			c.stopped[id] = min(c.began, c.clock)
		} else {
			c.inCall[id] = &openCall{c.laneOf(l), min(c.began, c.clock), l.Node, uint32(r[rax]), [6]uint64{r[rdi], r[rsi], r[rdx], r[r10], r[r8], r[r9]}}
		}
	}
}

func (c *chronicle) noteStretch(e *recording.Event, last *calls.Lane) {
	s := stretch{interval: interval{min(c.clock, e.Time), e.Time}, last: c.tracer.Now(), thread: e.Thread}
	if n := len(c.stretches); n > 0 {
		s.first = c.stretches[n-1].last
	}
	c.stretches = append(c.stretches, s)
	took := s.length()
	for _, stall := range c.stalls {
		if stall.Thread == e.Thread {
			took -= lostIn(stall, s.interval)
		}
	}
	running := burst{interval{from: s.from}, e.Thread, c.tracer.Settle(max(took, 0))}
	first := last
	if len(c.marks) > 0 {
		first = c.marks[0].from
	}
	if since, ok := c.stopped[e.Thread]; ok {
		c.laneOf(first).add(wait{interval: interval{since, s.from}, ready: since, kind: RunQueue, node: running.node, thread: e.Thread})
	}
	for _, m := range c.marks {
		if running.to = s.timeAt(m.count); m.isReadied {
			c.noteReadied(m, running.to)
			continue
		}
		c.laneOf(m.from).runs = append(c.laneOf(m.from).runs, running)
		c.noteSwitch(m, running.to, e.Thread)
		running.from = running.to
	}
	running.to = s.to
	c.laneOf(last).runs = append(c.laneOf(last).runs, running)
	c.marks, c.stopped[e.Thread], c.lastLeft = c.marks[:0], e.Time, nil
}

func (l *lane) add(w wait) {
	if n := len(l.waits); n > 0 {
		w.from = max(w.from, l.waits[n-1].to)
	}
	if w.ready = min(max(w.ready, w.from), w.to); w.length() > 0 {
		l.waits = append(l.waits, w)
	}
}

// waitOf returns that of a goroutine which does not run. One that was not seen to stop has never run here.
func (c *chronicle) waitOf(l *lane) *wait {
	if c.parked[l] == nil {
		c.parked[l] = &wait{interval: interval{from: c.arrived}}
	}
	return c.parked[l]
}

func (c *chronicle) noteReadied(m mark, at time.Duration) {
	w := c.waitOf(c.laneOf(m.to))
	if w.ready = at; m.from.Thread == 0 { // or it is the scheduler, for a timer or for the network
		w.waker = c.laneOf(m.from)
	}
}

func (c *chronicle) noteSwitch(m mark, at time.Duration, thread uint32) {
	if m.to.Thread != 0 {
		c.lastLeft = c.laneOf(m.from)
		c.parked[c.lastLeft] = &wait{interval: interval{from: at}, node: m.node}
		return
	}
	l := c.laneOf(m.to)
	w := c.waitOf(l)
	w.node, w.thread = m.node, thread
	// If nothing else ran meanwhile, its stack has only grown.
	if c.endParking(w, at); w.kind != RunQueue || c.lastLeft != l {
		l.add(*w)
	}
	delete(c.parked, l)
	c.lastLeft = nil
}

func (c *chronicle) endParking(w *wait, at time.Duration) {
	w.to, w.ready = at, cmp.Or(w.ready, at)
	if w.kind, w.what = c.whyParked(w.node); w.kind == RunQueue {
		w.ready = w.from
	}
}

func (c *chronicle) endCall(call *openCall, e *recording.Event) {
	end := e.Time + e.Duration
	w := wait{interval: interval{call.from, end}, ready: end - e.Wait, kind: SystemCall, node: call.node, thread: e.Thread}
	c.names.noteResult(call, e)
	w.what = c.names.describe(call)
	switch call.number {
	case unix.SYS_FUTEX:
		c.endFutex(call, e.Result, &w)
	case unix.SYS_WRITE, unix.SYS_SENDTO:
		if e.Result > 0 && e.Result <= 8 {
			c.nudge = wake{call.lane, call.from}
		}
	case unix.SYS_POLL, unix.SYS_PPOLL, unix.SYS_SELECT, unix.SYS_PSELECT6, unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2:
		// That is how a pool of threads tells an event loop that a job is done.
		const delay = 300 * time.Microsecond
		if n := c.nudge; e.Result > 0 && n.by != nil && n.by != call.lane && n.at > call.from && w.ready-n.at < delay {
			w.waker, w.ready = n.by, n.at
		}
	}
	call.lane.add(w)
	delete(c.inCall, e.Thread)
	c.stopped[e.Thread] = end
}

func (c *chronicle) endFutex(call *openCall, result int64, w *wait) {
	const operations, waits, wakes, requeues, waitsForBits, wakesBits = 0x7f, 0, 1, 4, 9, 10
	futex, l := call.args[0], call.lane
	switch call.args[1] & operations {
	case wakes, wakesBits, requeues:
		c.wakes[futex] = wake{l, call.from}
		return
	case waits, waitsForBits:
	default:
		return
	}
	// A wait that times out and is made again, as that for Python's interpreter, is ended by the same lane.
	earlier, isRetry := c.retried[l]
	if !isRetry || earlier.futex != futex {
		earlier = retry{futex, len(l.waits)}
	}
	delete(c.retried, l)
	if last := c.wakes[futex]; result == 0 && last.by != nil && last.at >= call.from {
		w.kind, w.waker, w.ready = c.whyBlocked(call.node), last.by, last.at
		for i := earlier.first; i < len(l.waits); i++ {
			if before := &l.waits[i]; before.node == w.node && before.kind == SystemCall {
				before.kind, before.waker = w.kind, w.waker
			}
		}
	} else if result == -int64(unix.ETIMEDOUT) {
		c.retried[l], w.what = earlier, "a timed wait"
	}
}

// noteEnd lets whoever joins a thread have been woken by it.
func (c *chronicle) noteEnd(e *recording.Event, l *lane) {
	for _, call := range c.inCall {
		if call.number == unix.SYS_FUTEX && uint32(call.args[2]) == e.Thread {
			c.wakes[call.args[0]] = wake{l, e.Time}
		}
	}
	delete(c.inCall, e.Thread)
	delete(c.stopped, e.Thread)
}

// finish ends the waits that outlast the stage.
func (c *chronicle) finish() {
	end := max(c.ended, c.clock)
	for thread, call := range c.inCall {
		w := wait{interval: interval{call.from, end}, ready: end, kind: SystemCall, what: c.names.describe(call), node: call.node, thread: thread}
		if call.number == unix.SYS_FUTEX && c.whyBlocked(call.node) == Lock {
			w.kind, w.what = Lock, "which was never released"
		}
		call.lane.add(w)
	}
	for l, w := range c.parked {
		c.endParking(w, end)
		l.add(*w)
	}
	c.laneOf(c.tracer.Lanes[len(c.tracer.Lanes)-1])
	c.spans, c.shortest = c.tracer.Spans, c.tracer.Shortest()
}
