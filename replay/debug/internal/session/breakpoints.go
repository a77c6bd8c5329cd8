//go:build linux && amd64

package session

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// A Breakpoint is on a line.
type Breakpoint struct {
	ID        int
	Line      int
	Condition string
	Message   string // if set, it is logged with each {expression} replaced, and nothing stops
}

// SetBreakpoints replaces those of a file, and moves each down to a line that has code. The error says
// why they may never be hit.
func (s *Session) SetBreakpoints(file string, breakpoints []Breakpoint) error {
	s.breakpoints[file] = breakpoints
	known, err := s.Resolve(file)
	if text, ok := s.Source(known); ok && err == nil {
		lines := strings.Split(text, "\n")
		for i := range breakpoints {
			for b := &breakpoints[i]; b.Line > 0 && b.Line < len(lines) && !hasCode(lines[b.Line-1]); {
				b.Line++
			}
		}
	}
	return err
}

func hasCode(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && line != "#" && !strings.HasPrefix(line, "# ") && !strings.HasPrefix(line, "//")
}

// placed has the breakpoints by the paths that the program uses.
type placed struct {
	resolved, loose map[string][]Breakpoint
}

func (s *Session) place(breakpoints map[string][]Breakpoint) placed {
	p := placed{map[string][]Breakpoint{}, map[string][]Breakpoint{}}
	for given, all := range breakpoints {
		if known, err := s.Resolve(given); err == nil {
			p.resolved[known] = append(p.resolved[known], all...)
		} else if errors.Is(err, ErrNoSuchFile) { // a library's, perhaps, that has not been seen yet
			p.loose[given] = all
		}
	}
	return p
}

func (p placed) in(file string) []Breakpoint {
	all := p.resolved[path.Clean(file)]
	for given, loose := range p.loose {
		if file == given || strings.HasSuffix(file, "/"+given) {
			all = slices.Concat(all, loose)
		}
	}
	return all
}

func (p placed) lines(file string) (lines map[int]bool) {
	for _, b := range p.in(file) {
		if lines == nil {
			lines = map[int]bool{}
		}
		lines[b.Line] = true
	}
	return lines
}

// frameAt goes to a hit, and returns its frame.
func (s *Session) frameAt(h program.Hit) (program.Frame, error) {
	if err := s.Go(h); err != nil {
		return program.Frame{}, err
	}
	frames, err := s.Stack(h.Thread)
	if err == nil && len(frames) == 0 {
		err = fmt.Errorf("the stack at %s:%d cannot be read", h.Path, h.Line)
	}
	if err != nil {
		return program.Frame{}, err
	}
	return frames[max(slices.IndexFunc(frames, func(f program.Frame) bool { return f.Key == h.Frame }), 0)], nil
}

// test returns the stop that the breakpoints make at a hit, if they make one.
func (s *Session) test(p placed, h program.Hit) (*Stop, error) {
	stop := Stop{Reason: AtBreakpoint}
	for _, b := range p.in(h.Path) {
		if b.Line != h.Line || h.Minor {
			continue
		}
		var frame program.Frame
		if b.Condition != "" || b.Message != "" {
			var err error
			if frame, err = s.frameAt(h); err != nil {
				return nil, err
			}
		}
		if b.Condition != "" {
			if value, err := frame.Evaluate(b.Condition); err != nil {
				stop.Text, b.Message = fmt.Sprintf("the condition %s fails: %v", b.Condition, err), ""
			} else if !value.True {
				continue
			}
		}
		if b.Message != "" {
			s.Log(interpolate(b.Message, frame))
		} else {
			stop.Breakpoints = append(stop.Breakpoints, b.ID)
		}
	}
	if len(stop.Breakpoints) == 0 {
		return nil, nil
	}
	return &stop, nil
}

func interpolate(message string, frame program.Frame) string {
	var text strings.Builder
	depth, start := 0, 0
	for i, c := range message {
		switch {
		case c == '{':
			if depth++; depth == 1 {
				start = i
			}
		case c == '}' && depth == 1:
			value, err := frame.Evaluate(message[start+1 : i])
			if err != nil {
				value.Text = "<" + err.Error() + ">"
			}
			text.WriteString(value.Text)
			fallthrough
		case c == '}' && depth > 0:
			depth--
		case depth == 0:
			text.WriteRune(c)
		}
	}
	if depth > 0 {
		text.WriteString(message[start:])
	}
	return text.String()
}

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
