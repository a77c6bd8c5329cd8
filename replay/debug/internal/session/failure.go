//go:build linux && amd64

package session

import (
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// findFailure goes there. It may name the thread to look at.
func (s *Session) findFailure() (stop Stop, thread uint64, err error) {
	outcome, stuck := describeOutcome(s.Subject)
	_, faulted := s.Subject.LastFault()
	switch stop = (Stop{Reason: Failed, Text: outcome}); {
	case outcome == "":
		stop, err = s.goToEdge(program.Backwards)
		return stop, 0, err
	case stuck && s.Subject.Served():
		thread, err = s.goToStuckCall()
		return stop, thread, err
	case stuck, faulted:
		err = s.Stuck()
	default:
		if stop.Text, err = s.Raised(); stop.Text == "" && err == nil {
			_, err = s.goToEdge(program.Forwards)
			return Stop{Reason: Failed, Text: outcome + ", with no exception in your code; this is its last line"}, 0, err
		} else if err == nil {
			stop.Text, err = s.qualify(stop.Text)
		}
	}
	if err != nil {
		return stop, 0, err
	}
	frames, _, err := s.stack()
	if err == nil && !slices.ContainsFunc(frames, isUser) { // it has returned, or it awaits something
		_, err = s.goToNearest(program.Backwards)
	}
	return stop, 0, err
}

// qualify warns that an exception need not be why the call failed, if the code in which it came up went on.
func (s *Session) qualify(exception string) (string, error) {
	here, err := s.Frame()
	if err != nil {
		return exception, nil // there is no frame to go on in
	}
	lines := 0
	goesOn, err := s.Search(program.Forwards, program.Selection{User: true, Lines: noLines}, func(h program.Hit) (bool, error) {
		if h.Frame == here.Key && h.Line != here.Line && !h.Minor {
			lines++
		}
		return lines == 2, nil
	})
	if goesOn {
		exception += "\nthis function went on after that, so it may not be why the call failed"
	}
	return exception, err
}

// goToStuckCall looks for the call's root. If no stack has that in the end, the call awaits something.
func (s *Session) goToStuckCall() (thread uint64, err error) {
	own, err := s.findRoot()
	if err != nil {
		return 0, err
	} else if err := s.Stuck(); err != nil || own.thread == 0 {
		return 0, err
	}
	isWithin := func(thread uint64) (bool, error) {
		frames, err := s.Stack(thread, 0)
		return keysOf(frames)[own.Key] || !s.SharesThreads() && slices.ContainsFunc(frames, isUser), err
	}
	if within, err := isWithin(own.thread); within || err != nil {
		return own.thread, err
	}
	end, others := s.Here(), map[uint64]bool{}
	s.onLine, err = s.Search(program.Backwards, program.Selection{User: true, Lines: noLines}, func(h program.Hit) (bool, error) {
		if h.Thread != own.thread || h.Minor || others[h.Frame] {
			return false, nil
		} else if err := s.Go(h); err != nil {
			return false, err
		}
		others[h.Frame] = true
		return isWithin(h.Thread)
	})
	if err == nil && !s.onLine {
		err = s.Go(end)
	}
	return own.thread, err
}

// describeOutcome returns "" if nothing went wrong. stuck means that the end came from outside.
func describeOutcome(s *program.Subject) (text string, stuck bool) {
	if inv := s.Invocation; inv != nil {
		switch inv.Outcome {
		case recording.OutcomeTimeout:
			return "the call was here when its time was up", true
		case recording.OutcomeKilled, recording.OutcomeRunning:
			return "the call had got to here when it was last seen", true
		case recording.OutcomeCrash:
			return "the process ended during the call (" + inv.Detail + ")", false
		case recording.OutcomeError:
			return fmt.Sprint("the call failed with status ", inv.Status), false
		}
		return "", false
	}
	switch end := s.Ending; {
	case end == nil || end.Kind != recording.End || end.Number == recording.Detached || end.Number == recording.Exited && end.Result == 0:
		return "", false
	case end.Number == recording.Killed:
		name := syscalls.SignalName(int(end.Result))
		return "the process was ended by " + name, name != "SIGABRT"
	default:
		return fmt.Sprint("the process exited with status ", end.Result), false
	}
}
