//go:build linux && amd64

package gdbserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

const (
	// The kinds of point, as packets number them.
	onWrite, onRead, onAccess = 2, 3, 4
	// gdb's numbers for signals are Linux's only for these.
	signalInterrupt, signalTrap, signalBus, lastAlike = 2, 5, 10, 15

	atBreakpoint = "swbreak:;"
)

var breakpointTap = &translate.Tap{}

type watchpoint struct{ kind, addr, size uint64 }

func (w watchpoint) overlaps(addr, size uint64) bool {
	return addr < w.addr+w.size && w.addr < addr+size
}

func (w watchpoint) reason() string {
	return fmt.Sprintf("%s:%x;", [...]string{onWrite: "watch", onRead: "rwatch", onAccess: "awatch"}[w.kind], w.addr)
}

func (s *server) setPoint(insert bool, n [3]uint64) string {
	switch w := (watchpoint{n[0], n[1], n[2]}); {
	case w.kind > onAccess:
		return ""
	case w.kind < onWrite && insert:
		s.breakpoints[w.addr]++
		s.Translator.SetTap(w.addr, breakpointTap)
	case w.kind < onWrite:
		if s.breakpoints[w.addr]--; s.breakpoints[w.addr] <= 0 {
			delete(s.breakpoints, w.addr)
			s.Translator.SetTap(w.addr, nil)
		}
	case insert:
		s.watchpoints = append(s.watchpoints, w)
	default:
		if i := slices.Index(s.watchpoints, w); i >= 0 {
			s.watchpoints = slices.Delete(s.watchpoints, i, i+1)
		}
	}
	return ok
}

// stopped makes the reply to a move.
func (s *server) stopped(signal int64, reason string) string {
	if signal == int64(unix.SIGBUS) {
		signal = signalBus
	} else if signal > lastAlike || signal == int64(unix.SIGUSR1) || signal == int64(unix.SIGUSR2) {
		signal = signalTrap
	}
	s.stop, s.inspected = fmt.Sprintf("T%02x%sthread:%x;", signal, reason, s.Cursor.Thread()), 0
	return s.stop
}

// fatalFault returns the position of the instruction that ended the process, or else the end.
func (s *server) fatalFault() (timeline.Position, error) {
	if event, ok := s.LastFault(); ok {
		return s.Arrival(event)
	}
	return s.End(), nil
}

func (s *server) goToFailure() error {
	to, signal, err := s.Start(), int64(signalTrap), error(nil)
	switch inv, end := s.Invocation, s.Ending; {
	case inv != nil && inv.Outcome == recording.OutcomeTimeout:
		to = s.GaveUp()
	case end != nil && end.Kind == recording.End && end.Number == recording.Killed:
		to, err = s.fatalFault()
		signal = cmp.Or(end.Result, signalTrap)
	case inv != nil && inv.Outcome.Failed():
		to = s.Answered()
	case inv == nil && end != nil && end.Result != 0:
		to = s.End()
	}
	if err == nil {
		err = s.Cursor.Seek(to)
	}
	s.stopped(signal, "")
	return err
}

func (s *server) resume(name, arguments string) string {
	stepping, thread := name == "s" || name == "S" || name == "bs", s.continued
	for action := range strings.SplitSeq(arguments, ";") {
		if verb, id, _ := strings.Cut(action, ":"); name == "vCont" && strings.HasPrefix(strings.ToLower(verb), "s") {
			stepping, thread = true, uint32(numbers(id)[0])
		}
	}
	if thread = cmp.Or(thread, s.inspected, s.Cursor.Thread()); !stepping {
		thread = 0
	}
	move := s.forwards
	if name[0] == 'b' {
		move = s.backwards
	}
	defer func(remark func(string)) { s.Remark = remark }(s.Remark)
	s.Remark = s.say
	reply, err := move(thread)
	if err == nil {
		return reply
	} else if !errors.Is(err, timeline.ErrInterrupted) {
		s.say("reprise: " + err.Error())
	}
	return s.stopped(signalInterrupt, "")
}

// hooks see each point that is passed, as the reason that a reply would give.
func (s *server) hooks(c *timeline.Cursor, see func(timeline.Position, string)) (h translate.Hooks) {
	h.Tapped = func(step, _ uint64, _ *translate.Tap, _ []uint64) { see(c.Step(step), atBreakpoint) }
	watch := func(ignored uint64) func(uint64, translate.Access) {
		wanted := slices.DeleteFunc(slices.Clone(s.watchpoints), func(w watchpoint) bool { return w.kind == ignored })
		if len(wanted) == 0 {
			return nil
		}
		return func(step uint64, a translate.Access) {
			for _, w := range wanted {
				if w.overlaps(a.Addr, a.Size) {
					see(c.Step(step), w.reason())
				}
			}
		}
	}
	h.Read, h.Write = watch(onWrite), watch(onRead)
	return h
}

// writtenBy returns the reason for a watchpoint that an event's effects hit, as a system call's do. Those of
// a jump only repeat what the thread has written.
func (s *server) writtenBy(event int) string {
	cause := event
	for cause > 0 && s.Events[cause].Kind == recording.Changes {
		cause--
	}
	for _, f := range s.Events[event].Effects {
		for _, w := range s.watchpoints {
			if (f.Op == recording.Write || f.Op == recording.Copy) && w.kind != onRead && s.Events[cause].Kind != recording.Preempt &&
				w.overlaps(f.Addr, max(f.Size, uint64(len(f.Data)))) {
				return w.reason()
			}
		}
	}
	return ""
}

// forwards steps a thread, or continues if that is 0.
func (s *server) forwards(thread uint32) (string, error) {
	start, signal, reason := s.Cursor.At(), int64(signalTrap), "replaylog:end;"
	goal, err := s.fatalFault()
	if err != nil {
		return "", err
	} else if start.Before(goal) && goal != s.End() {
		signal, reason = s.Ending.Result, ""
	} else {
		goal = s.End()
	}
	if thread == s.Cursor.Thread() && start != s.End() {
		var watched string
		err := s.Cursor.Run(start.Next(), s.hooks(s.Cursor, func(_ timeline.Position, what string) {
			if what != atBreakpoint {
				watched = what
			}
		}))
		for event := start.Event; event < s.Cursor.At().Event; event++ {
			watched = cmp.Or(watched, s.writtenBy(event))
		}
		if err != nil || watched != "" || s.Cursor.Thread() == thread {
			return s.stopped(signalTrap, watched), err
		}
	}
	for event := s.Cursor.At().Event; event < goal.Event; event++ {
		if e := &s.Events[event]; e.Thread == thread && player.Runs(e) {
			goal, signal, reason = timeline.Position{Event: event}, signalTrap, ""
		} else if watched := s.writtenBy(event); watched != "" {
			goal, signal, reason = s.After(event), signalTrap, watched
			break
		}
	}
	if len(s.breakpoints)+len(s.watchpoints) > 0 {
		_, err = timeline.Search[string]{Hooks: s.hooks, Visit: func(seen timeline.Sighting[string]) (bool, error) {
			if seen.What == atBreakpoint && seen.At == start {
				return false, nil
			} else if goal, signal, reason = seen.At, signalTrap, seen.What; seen.What != atBreakpoint {
				goal = goal.Next()
			}
			return true, nil
		}}.Forwards(s.Cursor, goal)
	}
	if err == nil {
		err = s.Cursor.Seek(goal)
	}
	return s.stopped(signal, reason), err
}

// backwards is the mirror of forwards. A watchpoint stops it before the instruction that made the access.
func (s *server) backwards(thread uint32) (string, error) {
	start, goal, reason := s.Cursor.At(), s.Start(), "replaylog:begin;"
	if thread != 0 {
		previous, found, err := s.Previous(start, thread)
		if err != nil {
			return "", err
		} else if found {
			goal, reason = previous, ""
		}
	}
	for event := start.Event - 1; event >= goal.Event; event-- {
		if watched := s.writtenBy(event); watched != "" {
			previous, _, err := s.Previous(s.After(event), 0)
			if goal, reason = previous, watched; err != nil {
				return "", err
			}
			break
		}
	}
	var err error
	if len(s.watchpoints) > 0 || len(s.breakpoints) > 0 && thread == 0 {
		_, err = timeline.Search[string]{Hooks: s.hooks, Visit: func(seen timeline.Sighting[string]) (bool, error) {
			if goal.Before(seen.At) || goal == seen.At && seen.What != atBreakpoint {
				goal, reason = seen.At, seen.What
			}
			return true, nil
		}}.BackTo(s.Timeline, start, goal)
	}
	if err == nil {
		err = s.Cursor.Seek(goal)
	}
	return s.stopped(signalTrap, reason), err
}
