//go:build linux && amd64

package player

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// process replays one log.
type process struct {
	session *session
	id      uint32
	log     *recording.LogReader
	next    *recording.Event // nil after the last
	index   uint64           // of next, from 1
	first   uint64           // the number at which the log was opened
	time    time.Duration    // of the event before next

	// guest is nil while the process's state is not known: in a gap, and before Options.From.
	guest *guest
}

// openProcess opens a log at an event. parent is nil unless that stands at the fork of this one.
func openProcess(s *session, id uint32, event uint64, parent *process) (_ *process, err error) {
	p := &process{session: s, id: id}
	if p.log, err = s.recording.OpenLogAt(id, event); err != nil {
		return nil, err
	}
	if err = p.advance(); err == nil && p.next == nil {
		err = fmt.Errorf("the recording is %w: log %d ends before event %d", recording.ErrCorrupt, id, event)
	} else if err == nil && p.next.Kind == recording.Forked {
		if parent != nil && parent.guest != nil {
			p.guest, err = parent.guest.fork()
			p.time = p.next.Time
		} else if s.options.From == 0 {
			s.noteMissing("process %d was forked during a gap", p.next.Number)
		}
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *process) advance() (err error) {
	if p.next, err = p.log.Next(); err == io.EOF {
		return nil
	}
	p.index = p.log.Number()
	p.first = cmp.Or(p.first, p.index)
	return err
}

func (p *process) sync() error {
	if p.guest == nil {
		return nil
	}
	// A file that is damaged explains whatever the guest has done with it.
	return cmp.Or(p.session.sources.await(), p.guest.Sync())
}

// forget ends the guest, once the commands so far have run.
func (p *process) forget() error {
	if err := p.sync(); err != nil || p.guest == nil {
		return err
	}
	p.guest.close()
	p.guest = nil
	return nil
}

func (p *process) close() {
	if p.guest != nil {
		p.guest.close()
	}
	_ = p.log.Close()
}

// step replays the next event, and reads the one after it.
func (p *process) step() error {
	if err := p.play(); err != nil {
		return err
	}
	return p.advance()
}

func (p *process) play() error {
	e, s := p.next, p.session
	var err error
	switch due := e.Time >= s.options.From; {
	case e.Kind == recording.Start && (due || p.guest != nil):
		if err = p.forget(); err == nil {
			p.guest, err = startGuest(s, e, p.index)
		}
	case e.Kind == recording.Keyframe && due && p.guest == nil:
		err = p.loadKeyframe(e.Number)
	case e.Kind == recording.Child && s.alone:
	case e.Kind == recording.Child && e.Number != 0:
		err = s.add(e.Number, p)
	case e.Kind == recording.Child && due:
		s.noteMissing("at %.6f s, thread %d started a process that was not recorded", e.Time.Seconds(), e.Thread)
	case e.Kind == recording.Gap && due:
		s.noteMissing("at %.6f s, log %d has a gap: %s", e.Time.Seconds(), p.id, quote(e.Text))
		err = p.forget()
	case e.Kind == recording.End:
		err = p.end(e)
	case e.Kind.Arrives() && p.guest == nil && s.options.From == 0 && len(s.missing) == 0:
		// Nothing explains why this is skipped, so the replay would pass for exact.
		err = fmt.Errorf("the recording is %w: the process of log %d runs before it starts", recording.ErrCorrupt, p.id)
	}
	if err == nil && p.guest != nil {
		p.guest.SetEvent(p.index)
		s.result.Events++
		err = p.apply(e)
	}
	p.time = e.Time + e.Duration
	return err
}

func (p *process) apply(e *recording.Event) error {
	g, sources := p.guest, p.session.sources
	sources.anticipate(e.Effects)
	switch e.Kind {
	case recording.Forked:
		g.start.Number = e.Number
		g.endAllThreads()
	case recording.ThreadStart:
		if err := g.startThread(e.Thread); err != nil {
			return err
		}
	case recording.ThreadEnd:
		g.endThread(e.Thread)
	case recording.Preempt:
		p.session.result.Jumps++
	}
	returns := e.Kind == recording.Call || e.Kind == recording.Return
	if returns || e.Kind.Arrives() {
		if err := g.selectThread(e.Thread); err != nil {
			return err
		}
	}
	if e.Kind == recording.Step {
		g.LimitSteps(e.Number)
	}
	if e.Kind.Arrives() {
		if err := sources.await(); err != nil {
			return err
		}
		g.Run(expectedArrival(e), e.Digest, max(e.Time-p.time, 0))
	}
	if returns {
		g.SetResult(e.Result)
	}
	return g.applyEffects(e)
}

func (g *guest) applyEffects(e *recording.Event) error {
	for i := range e.Effects {
		if err := g.applyEffect(e.Thread, &e.Effects[i]); err != nil {
			return err
		}
	}
	return g.Err()
}

func expectedArrival(e *recording.Event) uint64 {
	switch e.Kind {
	case recording.Instruction:
		return uint64(unix.SIGILL)
	case recording.Fault:
		return uint64(e.Number)
	case recording.Probe:
		return executor.ArrivalProbe
	case recording.Step:
		return executor.ArrivalStep
	default:
		return executor.ArrivalCall
	}
}

func (p *process) loadKeyframe(id uint32) error {
	log, err := p.session.recording.OpenKeyframe(id)
	if errors.Is(err, recording.ErrNoKeyframe) {
		return nil
	} else if err != nil {
		return err
	}
	return p.load(log, fmt.Sprint("keyframe ", id))
}

// load builds the guest from a keyframe, which it closes.
func (p *process) load(log *recording.LogReader, name string) error {
	defer log.Close()
	for {
		e, err := log.Next()
		switch {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case (e.Kind == recording.Start) != (p.guest == nil):
			return fmt.Errorf("%s is %w: it must start once, with its first event", name, recording.ErrCorrupt)
		case e.Kind == recording.Start:
			if p.guest, err = startGuest(p.session, e, p.index); err != nil {
				return err
			}
		}
		if err := p.apply(e); err != nil {
			return err
		}
	}
}

func (p *process) end(e *recording.Event) error {
	s := p.session
	if err := p.forget(); err != nil {
		return err
	}
	switch {
	case s.alone || s.reply != 0:
	case s.recording.Manifest.Container:
		if len(s.launched) == 1 && p.id == s.launched[0] {
			s.result.Status, _ = statusOf(e)
		}
	case p.id != recording.RootLog && e.Number == recording.Detached:
		s.options.Remark(fmt.Sprintf("the process of log %d outlived the command, and is replayed up to its end", p.id))
	case p.id != recording.RootLog:
	default:
		var known bool
		if s.result.Status, known = statusOf(e); !known {
			s.noteMissing("how the command ended is not known")
		}
	}
	return nil
}

func statusOf(end *recording.Event) (status int, known bool) {
	switch {
	case end.Number == recording.Exited:
		return int(uint8(end.Result)), true
	case end.Number == recording.Killed && end.Result > 0 && end.Result < 128:
		return 128 + int(end.Result), true
	}
	return 0, false
}
