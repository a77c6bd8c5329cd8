//go:build linux && amd64

package session

import (
	"errors"
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A Stride says which lines a step may stop at.
type Stride int

// The strides.
const (
	Into Stride = iota // any of the thread's
	Over               // those of the present call, and of its callers
	Out                // those of its callers
)

func keysOf(frames []program.Frame) map[uint64]bool {
	keys := map[uint64]bool{}
	for _, f := range frames {
		keys[f.Key] = true
	}
	return keys
}

// Continue goes to a breakpoint, or to where the watched variable changes.
func (s *Session) Continue(d program.Direction) (Stop, error) {
	watcher, err := s.watcher(d)
	if err != nil {
		return Stop{}, err
	}
	stop, at, err := s.move(d, watcher)
	if at.Minor && d == program.Backwards && err == nil {
		err = s.goToStartOfLine(at, Over)
	}
	return stop, err
}

// Step goes to the next or the previous of the user's lines, unless a breakpoint comes first.
func (s *Session) Step(d program.Direction, stride Stride, thread uint64) (Stop, error) {
	frames, err := s.Stack(thread, 0)
	if err != nil {
		return Stop{}, err
	}
	frames = frames[max(slices.IndexFunc(frames, isUser), 0):]
	var here program.Frame
	if len(frames) > 0 {
		if here = frames[0]; stride == Out {
			frames = frames[1:]
		}
	}
	keys, begun := keysOf(frames), s.onLine || d == program.Forwards
	var nearest *program.Hit
	stop, at, err := s.move(d, func(h program.Hit) (*Stop, error) {
		sameLine := h.Frame == here.Key && h.Line == here.Line
		switch {
		case !h.User, sameLine && h.Minor:
		case sameLine && !begun: // the start of the line in whose middle the step began
			begun = true
		case keys[h.Frame], h.Thread == thread && (stride == Into || here.Key == 0):
			return &Stop{Reason: Stepped}, nil
		case nearest == nil && !h.Minor && h.Frame != here.Key:
			nearest = &h
		}
		return nil, nil
	})
	// No caller is left to go to, as at the end of a callback.
	if nearest != nil && err == nil && (stop.Reason == AtStart || stop.Reason == AtEnd) {
		s.onLine = true
		return Stop{Reason: Stepped}, s.Go(*nearest)
	}
	if at.Minor && d == program.Backwards && err == nil {
		err = s.goToStartOfLine(at, stride)
	}
	return stop, err
}

// goToStartOfLine goes back over the hits that directly precede one on its line.
func (s *Session) goToStartOfLine(start program.Hit, stride Stride) error {
	_, err := s.Search(program.Backwards, program.Selection{User: true, Lines: noLines}, func(h program.Hit) (bool, error) {
		if h.Frame != start.Frame {
			return stride == Into && h.Thread == start.Thread, nil
		} else if h.Line != start.Line {
			return true, nil
		}
		start = h
		return !h.Minor, nil
	})
	if err != nil {
		return err
	}
	return s.Go(start)
}

// move goes to the first hit at which a breakpoint or accept stops, and returns that. accept may be nil.
func (s *Session) move(d program.Direction, accept func(program.Hit) (*Stop, error)) (_ Stop, at program.Hit, err error) {
	origin, onLine, breakpoints := s.Here(), s.onLine, s.place(s.breakpoints)
	var stop *Stop
	visit := func(h program.Hit) (done bool, err error) {
		if s.failureLiesAhead(d, origin) && s.failure.at.At.Before(h.At) {
			return true, nil
		} else if stop, err = s.test(breakpoints, h); stop == nil && err == nil && accept != nil {
			stop, err = accept(h)
		}
		if stop == nil || err != nil {
			return false, err
		}
		at, s.onLine = h, true
		return true, s.Go(h)
	}
	selection := program.Selection{User: accept != nil, Lines: breakpoints.lines}
	switch {
	case accept == nil && len(breakpoints.resolved)+len(breakpoints.loose) == 0:
	case accept == nil && d == program.Backwards:
		wrapped, flush := s.skipFalse(breakpoints, visit)
		if _, err = s.Search(d, selection, wrapped); stop == nil && err == nil {
			_, err = flush()
		}
	default:
		_, err = s.Search(d, selection, visit)
	}
	if err == nil && stop == nil {
		if stop = new(Stop); s.failureLiesAhead(d, origin) {
			*stop, err = s.Open()
		} else if *stop, err = s.goToEdge(d); err == nil && d == program.Forwards && s.Here().At.Before(origin.At) {
			s.onLine, err = onLine, s.Go(origin) // that is within the last line
		}
	}
	if err == nil {
		return *stop, at, nil
	}
	s.onLine = onLine
	if back := s.Go(origin); !errors.Is(err, timeline.ErrInterrupted) || back != nil {
		return Stop{}, origin, errors.Join(err, back)
	}
	return Stop{Reason: Paused, Text: "the move was given up"}, origin, nil
}

func (s *Session) failureLiesAhead(d program.Direction, of program.Hit) bool {
	return d == program.Forwards && s.failure != nil && s.failure.Reason == Failed && of.At.Before(s.failure.at.At)
}
