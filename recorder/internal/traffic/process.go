package traffic

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
)

// A fault this many events before an unexplained end is taken for its cause. Handlers print tracebacks
// in between, and some runtimes fault in normal work.
const faultReach = 1000

const outOfMemory = "out of memory: its process was killed at the memory limit (OOM)"

// A Process is told what one guest does.
type Process struct {
	tracker *Tracker
	log     uint32
	latest  uint64 // event
	program string
	origin  *moment // its start, on the timeline of a call of its parent

	sockets map[int32]*socket
	buffer  buffer

	threads       map[uint32]*thread
	current       *thread // a cache
	readers       int     // threads that have read a request
	sharesThreads bool    // it has been seen not to keep a thread to a call

	running   []*call  // oldest first
	recent    [4]cause // finished, newest first
	lastBegan time.Duration

	command   cause // the call for which it was started
	readsBody bool  // its stdin is still that call's
	marked    uint8 // as for a call, if it works for an ancestor's

	starved     bool
	faultSignal int
	faultEvent  uint64
}

// Advanced reports the latest event, up to which a running call can be replayed.
func (p *Process) Advanced(at Point) { p.latest = at.Event }

// ThreadStarted reports that the thread of at has started another.
func (p *Process) ThreadStarted(at Point, child uint32) {
	parent := p.thread(at.Thread)
	*p.thread(child) = thread{id: child}
	if parent.cause.running() != nil {
		p.thread(child).cause = parent.cause
	}
}

// ThreadEnded reports that the thread of at is gone.
func (p *Process) ThreadEnded(at Point) {
	delete(p.threads, at.Thread)
	p.current = nil
}

// Spawned reports a child process, whose log is 0 if it has none.
func (p *Process) Spawned(at Point, childLog uint32) {
	m, t := p.note(at, recording.MomentProcess, p.program), p.tracker
	if m == nil || childLog == 0 {
		return
	}
	m.waiting, m.forked = true, true
	if child := t.processes[childLog]; child == nil {
		if len(t.expected) >= maxExpected {
			clear(t.expected)
		}
		t.expected[childLog] = m
	} else if child.origin = m; child.program != "" {
		m.setText(child.program)
		m.forked = false
	}
}

// Executed reports that the process now runs another program. Descriptors that it keeps are
// recognised again by their traffic.
func (p *Process) Executed(at Point, program string) {
	command := p.command.running() // which goes on, as a script may end by running its program
	if command != nil {
		p.running = slices.DeleteFunc(p.running, func(c *call) bool { return c == command })
	}
	if p.finishAll(at, recording.OutcomeUnknown, "the process went on to another program"); command != nil {
		p.running = append(p.running, command)
	}
	if p.tracker.watchdog == nil && faas.IsWatchdog(program) {
		p.tracker.watchdog = p
	}
	if p.program, p.sharesThreads = program, false; p.origin != nil {
		p.origin.setText(program)
		p.origin.forked = false
	}
}

// Interrupted reports a gap. Nothing more is reported until Resumed or Ended.
func (p *Process) Interrupted(at Point, reason string) {
	for _, c := range p.running {
		c.Missing = "the recording was interrupted during it: " + reason
	}
	p.finishAll(at, recording.OutcomeUnknown, "")
	p.releaseAll()
}

// Resumed reports the end of a gap, in which anything may have become of descriptors and threads.
func (p *Process) Resumed(at Point) {
	p.Interrupted(at, "events are missing")
	p.latest = at.Event
}

// Faulted reports an instruction that raised a signal.
func (p *Process) Faulted(at Point, signal int) { p.faultSignal, p.faultEvent = signal, at.Event }

// Starved reports, before Ended, that the process was killed for want of memory.
func (p *Process) Starved() { p.starved = true }

// Ended reports the last event, and emits all of the process's calls. Result is as in that event.
func (p *Process) Ended(at Point, ending recording.Ending, result int64) {
	if ending == recording.Killed && result == 0 && at.Event-p.faultEvent <= faultReach {
		result = int64(p.faultSignal)
	}
	outcome, detail := explainEnd(ending, result)
	if p.starved {
		detail = outOfMemory
	} else if ending == recording.Exited {
		p.commandExited(at, result)
	}
	if ending != recording.Detached {
		for _, s := range p.sockets {
			s.processEnded(at, ending == recording.Exited && result == 0)
		}
	}
	if ending == recording.Exited && result != 0 {
		// A server that unwinds closes its connections on the way out, and takes no more calls.
		for _, c := range p.tracker.held {
			if c.process == p && c.cutShort && at.Time-c.ended <= holdFor && p.lastBegan <= c.ended {
				c.Outcome, c.Detail, c.LastEvent, c.changed = outcome, detail, at.Event, true
			}
		}
	}
	p.finishAll(at, outcome, detail)
	p.releaseAll()
	if m := p.origin; m != nil && ending != recording.Detached {
		m.Duration, m.Status, m.waiting = max(at.Time-m.began, 0), int(result), false
		if m.charge(0); ending == recording.Killed && result != 0 {
			m.Status += 128
		}
	}
	if delete(p.tracker.processes, p.log); p.tracker.watchdog == p {
		p.tracker.watchdog = nil
	}
}

func explainEnd(ending recording.Ending, result int64) (recording.Outcome, string) {
	switch {
	case ending == recording.Detached:
		return recording.OutcomeUnknown, "its process outlived the recording"
	case ending == recording.Exited:
		return recording.OutcomeCrash, fmt.Sprintf("its process exited with status %d", result)
	case result == 0:
		return recording.OutcomeKilled, "its process was killed"
	}
	signal := syscalls.SignalName(int(result))
	switch strings.TrimPrefix(signal, "SIG") {
	case "SEGV", "BUS", "ILL", "FPE", "TRAP", "ABRT", "SYS":
		return recording.OutcomeCrash, "its process died of " + signal
	}
	return recording.OutcomeKilled, "its process was killed by " + signal
}

// finishAll ends the calls that are under way, and forgets connections and threads.
func (p *Process) finishAll(at Point, outcome recording.Outcome, detail string) {
	p.forgetSockets()
	clear(p.threads)
	p.current = nil
	for len(p.running) > 0 {
		switch c := p.running[0]; {
		case p.starved:
			c.finish(at, outcome, detail)
		case outcome == recording.OutcomeKilled && c.isLate(at.Time):
			c.finish(at, recording.OutcomeTimeout, fmt.Sprintf("its %v were up, and then %s", p.tracker.config.Timeout, detail))
		case c.gaveUp && detail != "":
			c.finish(at, recording.OutcomeTimeout, callerLeft+", and then "+detail)
		case c.gaveUp:
			c.finish(at, recording.OutcomeTimeout, callerLeft)
		default:
			c.finish(at, outcome, detail)
		}
	}
}

func (p *Process) releaseAll() {
	if p.recent[0].call != nil {
		p.tracker.release(func(c *call) bool { return c.process == p })
	}
}
