//go:build linux && amd64

package supervisor

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recorder/internal/sites"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

// A scribe turns one process's records into events.
//
// It keeps one event open, and adds effects to it until the next begins. Their data still lies in
// the ring, so the event is also ended with each batch; what follows goes into a Changes event.
type scribe struct {
	clock *clock
	paths func(digest []byte) []byte
	onGap func(reason string)

	store    *recording.Writer    // nil during an outage, like log
	log      *recording.LogWriter //
	keyframe *recording.LogWriter // gets the events while one is written
	framing  bool                 // the stub is writing one, whether or not it is being stored
	inGap    bool
	err      error // the first from the store, which begins an outage

	thread uint32
	event  recording.Event // open unless its Kind is 0
	args   [6]uint64
	size   int    // of its effects' data
	buffer []byte // for data that is not in the ring as it is stored

	lostChildren []uint32                       // logs that began during a gap, until the supervisor takes note
	starts       int                            // how many programs the process has begun to load
	willPrint    map[uint32][]stub.EffectRecord // by thread, during its call
	exit         *int64                         // the status of the last call, if that was an exit
	exiting      bool                           // it was exit_group, after which other threads may still run a little
}

func (s *scribe) record(kind uint32, record []byte) error {
	switch {
	case kind >= stub.RecordWrite:
		r, data, err := split[stub.EffectRecord](record)
		if err != nil || s.discarding() {
			return err
		}
		return s.effect(kind, &r, data)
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

func (s *scribe) discarding() bool { return s.log == nil || s.inGap && s.keyframe == nil }

// begin ends the open event and opens another.
func (s *scribe) begin(kind recording.Kind, at time.Duration) *recording.Event {
	s.end()
	// Here and for effects, filling in place takes half the time of assigning a literal.
	e, effects := &s.event, s.event.Effects[:0]
	*e = recording.Event{}
	e.Kind, e.Thread, e.Time, e.Effects = kind, s.thread, at, effects
	return e
}

func (s *scribe) end() {
	switch {
	case s.event.Kind == 0:
		return
	case s.keyframe != nil:
		s.check(s.keyframe.Append(&s.event))
	case !s.discarding():
		s.check(s.log.Append(&s.event))
	}
	s.event.Kind, s.size, s.buffer = 0, 0, s.buffer[:0]
}

// write adds an event to the process's own log, even during a gap.
func (s *scribe) write(e recording.Event) {
	s.end()
	if e.Thread = s.thread; s.log != nil {
		s.check(s.log.Append(&e))
	}
}

func (s *scribe) check(err error) {
	if err != nil && s.err == nil {
		s.err = err
		s.drop()
	}
}

// drop lets go of the store, as in an outage.
func (s *scribe) drop() {
	s.abandonKeyframe()
	s.store, s.log, s.inGap = nil, nil, false
}

func (s *scribe) start(r *stub.StartRecord, path string) {
	s.end()
	if !s.framing {
		s.inGap, s.exit, s.exiting = false, nil, false
		s.starts++
		clear(s.willPrint)
	}
	e := s.begin(recording.Start, s.clock.at(r.Ticks))
	e.Number, e.Text = uint32(r.Pid), path
	e.Layout = recording.Layout{Gate: r.Gate, ProbeGate: r.Probe, Reserved: r.Reserved, ReservedSize: r.Size}
}

func (s *scribe) enter(r *stub.EnterRecord) {
	e := s.begin(recording.Enter, s.clock.at(r.Ticks))
	s.args = r.Args
	e.Digest, e.Number, e.Args = r.Digest, r.Number, s.args[:syscalls.Arity(r.Number)]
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
	e.Result, e.Wait = r.Result, s.clock.span(r.Waited)
	if len(s.willPrint) > 0 {
		delete(s.willPrint, s.thread)
	}
}

func (s *scribe) clockRead(r *stub.ClockRecord, value []byte) {
	e := s.begin(recording.Call, s.clock.at(r.Ticks))
	s.args[0], s.args[1] = uint64(r.Clock), r.Address
	e.Digest, e.Number, e.Args = r.Digest, unix.SYS_CLOCK_GETTIME, s.args[:2]
	s.addPlain(recording.Write, r.Address, value)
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

func (s *scribe) other(kind uint32, r *stub.EventRecord) error {
	at := s.clock.at(r.Ticks)
	switch kind {
	case stub.RecordThread:
		s.end()
		s.thread = r.Number
	case stub.RecordChild:
		s.write(recording.Event{Kind: recording.Child, Time: at, Number: r.Number, Order: r.Address})
		if s.inGap {
			s.lostChildren = append(s.lostChildren, r.Number)
		}
	case stub.RecordGap:
		s.framing = false
		s.gap(describeGap(r.Number, r.Address), at)
	case stub.RecordKeyframe:
		s.framing = true
		s.beginKeyframe(r.Number)
	case stub.RecordKeyframeEnd:
		s.framing = false
		s.endKeyframe(at)
	default:
		plain, ok := plainEvents[kind]
		if !ok {
			return errDamaged
		}
		e := s.begin(plain, at)
		e.Digest, e.Number, e.Address = r.Digest, r.Number, r.Address
		if plain == recording.Instruction {
			e.Text = sites.Kind(r.Number).String()
		}
	}
	return nil
}

func (s *scribe) gap(reason string, at time.Duration) {
	s.end()
	s.abandonKeyframe()
	clear(s.willPrint)
	s.exit = nil
	if !s.inGap {
		s.write(recording.Event{Kind: recording.Gap, Time: at, Text: reason})
	}
	s.inGap = true
	s.onGap(reason)
}

func (s *scribe) beginKeyframe(id uint32) {
	s.end()
	s.abandonKeyframe()
	if s.store != nil {
		s.write(recording.Event{Kind: recording.Keyframe, Time: s.clock.now(), Number: id})
	}
	if s.store != nil {
		s.keyframe = s.log.CreateKeyframe(id)
	}
}

func (s *scribe) endKeyframe(at time.Duration) {
	s.begin(recording.End, at).Number = recording.Detached
	if s.keyframe == nil {
		s.event.Kind = 0 // its start was lost in an outage
		return
	}
	s.end()
	if keyframe := s.keyframe; keyframe != nil {
		s.keyframe, s.inGap = nil, false
		s.check(keyframe.Close())
	}
}

func (s *scribe) abandonKeyframe() { s.keyframe = nil }

// finish ends the log. A write that was under way when the process was killed has nearly always
// happened: whoever reads it often kills the writer before that runs again.
func (s *scribe) finish(ending recording.Ending, result int64) {
	s.end()
	s.abandonKeyframe()
	for thread, prints := range s.willPrint {
		if ending != recording.Killed || s.discarding() {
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
	s.write(recording.Event{Kind: recording.End, Time: s.clock.now(), Number: ending, Result: result})
	if log := s.log; log != nil {
		s.log = nil
		s.check(log.Close())
	}
}
