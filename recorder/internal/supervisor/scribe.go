//go:build linux && amd64

package supervisor

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recorder/internal/sites"
	"github.com/reprise-faas/reprise/recorder/internal/sources"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

// A scribe turns one ring's records into events.
//
// It keeps one event open, and adds effects to it until the next begins. Their data still lies in
// the ring, so the event is also ended with each batch; what follows goes into a Changes event.
type scribe struct {
	history *history
	clock   *clock

	framing     bool             // the records are a keyframe's, whether or not that is being stored
	keyframe    *keyframe        // which gets them
	origin      *origin          // or else this does
	framedTexts sources.Archives // that either has been given

	thread uint32
	time   time.Duration   // of the last record that had one
	event  recording.Event // open unless its Kind is 0
	call   uint32          // the number of the last that was entered
	args   [6]uint64
	size   int    // of its effects' data
	buffer []byte // for data that is not in the ring as it is stored
	tail   [8]byte

	starts    int                            // how many programs the process has begun to load
	willPrint map[uint32][]stub.EffectRecord // by thread, during its call
	variables []string                       // of the call that the program is started for
	forked    bool
	hasRun    bool // the guest's own code has made a call, after which its ring's header may be its work
	suicide   suicide
	exit      *int64 // the status of the last call, if that was an exit
	exiting   bool   // it was exit_group, after which other threads may still run a little
}

func newScribe(h *history) *scribe {
	return &scribe{history: h, clock: h.clock, willPrint: map[uint32][]stub.EffectRecord{}}
}

func (s *scribe) record(kind uint32, record []byte) error {
	switch {
	case kind >= stub.RecordWrite:
		r, data, err := split[stub.EffectRecord](record)
		if err == nil && kind == stub.RecordSaw {
			s.history.paths.enter(s.thread, s.call, &s.args, data)
		}
		if err != nil || s.destination() == nil && s.origin == nil {
			return err
		}
		return s.effect(kind, &r, data)
	case kind >= stub.RecordAccepted:
		r, data, err := split[stub.SocketRecord](record)
		if err != nil || !s.isFollowing() {
			return err
		}
		return s.socket(kind, &r, data)
	case kind == stub.RecordClock:
		r, _, err := split[stub.ClockRecord](record)
		if err == nil {
			s.clockRead(&r, record[len(record)-len(r.Time):])
		}
		return err
	case kind == stub.RecordEnter:
		r, _, err := split[stub.EnterRecord](record)
		if err == nil {
			s.enter(&r)
		}
		return err
	case kind == stub.RecordExit:
		r, _, err := split[stub.ExitRecord](record)
		if err == nil {
			s.leave(&r)
		}
		return err
	case kind == stub.RecordStart:
		r, path, err := split[stub.StartRecord](record)
		if err == nil {
			s.start(&r, string(path))
		}
		return err
	default:
		r, _, err := split[stub.EventRecord](record)
		if err != nil {
			return err
		}
		return s.other(kind, &r)
	}
}

// isFollowing reports whether the records go into the process's own log.
func (s *scribe) isFollowing() bool { return !s.framing && !s.history.inGap && s.history.isWritable() }

// destination is nil while the records are thrown away.
func (s *scribe) destination() *recording.LogWriter {
	if s.isFollowing() {
		return s.history.log
	}
	if s.keyframe.isWritable() {
		return s.keyframe.log
	}
	return nil
}

// begin ends the open event and opens another.
func (s *scribe) begin(kind recording.Kind, at time.Duration) *recording.Event {
	s.end()
	// Here and for effects, filling in place takes half the time of assigning a literal.
	e, effects := &s.event, s.event.Effects[:0]
	*e = recording.Event{}
	e.Kind, e.Thread, e.Time, e.Effects, s.time = kind, s.thread, at, effects, at
	return e
}

func (s *scribe) end() {
	switch {
	case s.event.Kind == 0:
		return
	case s.origin != nil:
		s.origin.add(&s.event)
	case s.framing:
		s.keyframe.append(&s.event)
	case !s.history.inGap:
		s.history.append(&s.event)
	}
	s.event.Kind, s.size, s.buffer = 0, 0, s.buffer[:0]
}

func (s *scribe) endBatch() {
	s.settleOverdueTexts()
	if s.end(); s.isFollowing() {
		s.history.calls.Advanced(s.history.lastPoint(s.thread, s.time))
	} else if s.keyframe != nil {
		s.keyframe.lastRecord = s.clock.now()
	}
}

func (s *scribe) start(r *stub.StartRecord, path string) {
	at := s.clock.at(r.Ticks)
	s.settleTexts()
	if s.end(); !s.framing {
		s.restart(at, uint32(r.Pid), path)
	}
	e := s.begin(recording.Start, at)
	e.Number, e.Text = uint32(r.Pid), path
	e.Layout = recording.Layout{Gate: r.Gate, ProbeGate: r.Probe, Reserved: r.Reserved, ReservedSize: r.Size}
}

func (s *scribe) restart(at time.Duration, pid uint32, program string) {
	s.exit, s.exiting, s.variables, s.suicide.pid = nil, false, nil, pid
	if s.starts == 0 && !s.forked {
		s.history.inheritFiles()
	}
	s.starts++
	s.history.texts = texts{program: program}
	clear(s.willPrint)
	s.history.restart(s.thread, at, program)
}

// frame sends the following records to a keyframe, or with false back to the log.
func (s *scribe) frame(framing bool, k *keyframe) {
	s.abandonOrigin()
	s.framing, s.keyframe, s.framedTexts = framing, k, nil
}

func (s *scribe) enter(r *stub.EnterRecord) {
	e := s.begin(recording.Enter, s.clock.at(r.Ticks))
	s.call, s.args, s.hasRun = r.Number, r.Args, true
	e.Digest, e.Number, e.Args = r.Digest, r.Number, s.args[:syscalls.Arity(r.Number)]
	s.suicide.observe(r.Number, &r.Args)
	switch r.Number {
	case unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		s.beginServing()
	case unix.SYS_EXIT_GROUP:
		s.settleTextsAhead()
	case unix.SYS_FCHDIR: // which has no path to be seen
		s.history.paths.enter(s.thread, s.call, &s.args, nil)
	}
	switch {
	case s.exiting:
	case r.Number == unix.SYS_EXIT || r.Number == unix.SYS_EXIT_GROUP:
		s.exit, s.exiting = new(int64(uint8(r.Args[0]))), r.Number == unix.SYS_EXIT_GROUP
	default:
		s.exit = nil
	}
}

func (s *scribe) leave(r *stub.ExitRecord) {
	e, at := &s.event, s.clock.at(r.Ticks)
	switch e.Kind {
	case recording.Enter:
		e.Kind, e.Duration = recording.Call, max(at-e.Time, 0)
	case recording.Changes:
		e.Kind, e.Time = recording.Return, at
	default:
		s.begin(recording.Return, at)
	}
	e.Result, e.Wait, s.time = r.Result, s.clock.span(r.Waited), at
	if len(s.willPrint) > 0 {
		delete(s.willPrint, s.thread)
	}
	if p := &s.history.paths; len(p.pending) > 0 {
		if path := p.leave(s.thread, r.Result); path != "" {
			s.opened(path)
		}
	}
	// Neither of these lets another thread run, so the last call is the one that ends here.
	switch {
	case s.call == unix.SYS_LISTEN:
		s.history.pace.listens = true
	case s.call == unix.SYS_CLONE && s.args[0]&unix.CLONE_THREAD != 0 && r.Result > 0 && s.isFollowing():
		s.history.calls.ThreadStarted(s.point(), uint32(r.Result))
	}
	s.call = 0
}

func (s *scribe) clockRead(r *stub.ClockRecord, value []byte) {
	e := s.begin(recording.Call, s.clock.at(r.Ticks))
	s.args[0], s.args[1] = uint64(r.Clock), r.Address
	e.Digest, e.Number, e.Args = r.Digest, unix.SYS_CLOCK_GETTIME, s.args[:2]
	s.addPlain(recording.Write, r.Address, value)
}

func (s *scribe) other(kind uint32, r *stub.EventRecord) error {
	at, h := s.clock.at(r.Ticks), s.history
	if kind == stub.RecordChild || kind == stub.RecordKeyframe || kind == stub.RecordFault {
		s.settleTexts()
	}
	s.end()
	switch kind {
	case stub.RecordThread:
		s.thread = r.Number
	case stub.RecordChild:
		h.spawn(s.thread, s.call, at, r.Number, r.Address)
	case stub.RecordGap:
		s.gap(describeGap(r.Number, r.Address), at)
		s.frame(false, nil)
	case stub.RecordKeyframe:
		s.frame(false, nil) // the end of the last may have been lost to damage
		h.beginKeyframe(s.thread, at, r.Number, r.Address != 0)
	case stub.RecordState:
		s.frame(true, h.keyframes[r.Number])
	case stub.RecordOrigin:
		s.frame(true, nil)
		s.beginOrigin(r.Address)
	case stub.RecordStateEnd:
		if s.keyframe != nil {
			s.noteTexts(s.framedTexts, s.keyframe.texts)
			s.end()
		}
		s.keyframe.append(&recording.Event{Kind: recording.End, Thread: s.thread, Time: at, Number: recording.Detached})
		s.keyframe.complete()
		s.completeOrigin()
		s.frame(false, nil)
	case stub.RecordRestored:
		s.frame(false, nil)
		s.restore(r.Address, at)
	default:
		return s.plain(kind, r, at)
	}
	return nil
}

var plainEvents = map[uint32]recording.Kind{
	stub.RecordForked:      recording.Forked,
	stub.RecordThreadStart: recording.ThreadStart,
	stub.RecordThreadEnd:   recording.ThreadEnd,
	stub.RecordInstruction: recording.Instruction,
	stub.RecordFault:       recording.Fault,
	stub.RecordSignal:      recording.Signal,
	stub.RecordPreempt:     recording.Preempt,
	stub.RecordStep:        recording.Step,
	stub.RecordProbe:       recording.Probe,
}

func (s *scribe) plain(kind uint32, r *stub.EventRecord, at time.Duration) error {
	plain, ok := plainEvents[kind]
	if !ok {
		return errDamaged
	}
	if plain == recording.Forked && s.isFollowing() {
		s.history.inherit(s.thread, at)
	}
	if plain == recording.Forked {
		s.suicide.pid, s.forked = r.Number, true
		s.history.inheritFiles()
	}
	e := s.begin(plain, at)
	e.Digest, e.Number, e.Address = r.Digest, r.Number, r.Address
	switch {
	case plain == recording.Instruction:
		e.Text = sites.Kind(r.Number).String()
	case plain == recording.ThreadEnd && s.isFollowing():
		s.history.calls.ThreadEnded(s.point())
	case plain == recording.Fault && s.isFollowing():
		s.history.calls.Faulted(s.point(), int(r.Number))
	}
	return nil
}

// gap means that the records from here on are of no use, to a log or to a keyframe.
func (s *scribe) gap(reason string, at time.Duration) {
	s.end()
	s.abandonOrigin()
	clear(s.willPrint)
	s.exit, s.history.paths = nil, paths{}
	if k := s.keyframe; k.isWritable() && k.owner != s.history {
		k.owner.failKeyframe(reason)
	}
	s.history.interrupt(s.thread, at, reason)
}

// finish ends the log. A write that was under way when the process was killed has nearly always
// happened: whoever reads it often kills the writer before that runs again.
func (s *scribe) finish(ending recording.Ending, result int64) {
	s.settleTexts()
	s.end()
	s.abandonOrigin()
	for thread, prints := range s.willPrint {
		if ending != recording.Killed || !s.isFollowing() {
			break
		}
		s.thread = thread
		for _, p := range prints {
			s.addOrdered(p.Offset, recording.Effect{Op: recording.Print, Addr: p.Address, Size: p.Size, Value: p.Value})
		}
		s.add(recording.Effect{Op: recording.Remark, Data: fmt.Appendf(nil,
			"thread %d was killed during its last write, which is replayed whole", thread)})
		s.end()
	}
	s.history.close(s.thread, ending, result)
}
