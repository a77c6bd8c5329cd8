//go:build linux && amd64

package session

import (
	"fmt"
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// A watch is on one variable of one call.
type watch struct {
	name  string
	frame uint64
}

// Watch makes Continue stop where a frame's variable changes. With no name, nothing is watched.
func (s *Session) Watch(name string, frame uint64) {
	if s.watch = nil; name != "" {
		s.watch = &watch{name, frame}
	}
}

func variables(f program.Frame) ([]program.Value, error) {
	if len(f.Scopes) == 0 {
		return nil, nil
	}
	return f.Scopes[0].Values()
}

func (w *watch) read(f program.Frame) (string, error) {
	values, err := variables(f)
	if i := slices.IndexFunc(values, func(v program.Value) bool { return v.Name == w.name }); i >= 0 {
		return values[i].Text, err
	}
	return "unset", err
}

// watcher returns a test of hits for the watch. Backwards, it stops at the line that is about to set the
// variable. Forwards, it stops at the line after that.
func (s *Session) watcher(d program.Direction) (func(program.Hit) (*Stop, error), error) {
	frames, _, err := s.stack()
	w, at := s.watch, -1
	if w != nil {
		at = slices.IndexFunc(frames, func(f program.Frame) bool { return f.Key == w.frame })
	}
	if at < 0 || err != nil {
		return nil, err
	}
	present, err := w.read(frames[at])
	callers := keysOf(frames[at+1:])
	return func(h program.Hit) (*Stop, error) {
		if callers[h.Frame] && d == program.Backwards {
			return &Stop{Reason: Changed, Text: w.name + " came from the call on this line"}, nil
		} else if h.Frame != w.frame || h.Minor {
			return nil, nil
		}
		frame, err := s.frameAt(h)
		if err != nil {
			return nil, err
		}
		other, err := w.read(frame)
		switch {
		case other == present || err != nil:
			return nil, err
		case d == program.Backwards:
			return &Stop{Reason: Changed, Text: fmt.Sprintf("this line changes %s from %s to %s", w.name, other, present)}, nil
		}
		return &Stop{Reason: Changed, Text: fmt.Sprintf("%s has changed from %s to %s", w.name, present, other)}, nil
	}, err
}
