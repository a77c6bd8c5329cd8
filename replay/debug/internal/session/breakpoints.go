//go:build linux && amd64

package session

import (
	"cmp"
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

// SetBreakpoints replaces those of a file, and moves each down to a line that has code. It returns for each
// why it may never be hit.
func (s *Session) SetBreakpoints(file string, breakpoints []Breakpoint) (doubts []error) {
	s.breakpoints[file] = breakpoints
	known, err := s.Resolve(file)
	text, _ := s.Source(known)
	lines := strings.Split(text, "\n")
	for i := range breakpoints {
		b := &breakpoints[i]
		for b.Line > 0 && b.Line < len(lines) && !hasCode(lines[b.Line-1]) {
			b.Line++
		}
		doubts = append(doubts, cmp.Or(err, s.checkLine(known, b.Line)))
	}
	return doubts
}

func (s *Session) checkLine(file string, line int) error {
	if text, ok := s.Source(file); line < 1 || ok && line > strings.Count(strings.TrimSuffix(text, "\n"), "\n")+1 {
		return fmt.Errorf("%s has no line %d", file, line)
	}
	return nil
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
		if known, err := s.Resolve(given); len(all) == 0 {
			continue
		} else if err == nil {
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
	frames, err := s.Stack(h.Thread, h.Frame)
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
			if holds, err := evaluateCondition(frame, b.Condition); err != nil {
				stop.Text, b.Message = fmt.Sprintf("the condition %s fails: %v", b.Condition, err), ""
			} else if !holds {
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
