//go:build linux && amd64

package session

import (
	"cmp"
	"errors"
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// A Print asks for an expression's value each time that a line is about to run.
type Print struct {
	File       string
	Line       int
	Expression string
}

// A Printed is one such value, or why there is none.
type Printed struct {
	Print     // its File is the recorded path
	Index int // of the Print that was asked for
	Value program.Value
	Err   error
}

// Print passes on every hit of some prints, in order.
func (s *Session) Print(prints []Print, emit func(Printed) error) error {
	byFile := map[string][]Breakpoint{}
	for i, p := range prints {
		known, err := s.Resolve(p.File)
		if err != nil && !errors.Is(err, ErrNoSuchFile) {
			return err
		} else if err := s.checkLine(known, p.Line); err != nil {
			return err
		}
		byFile[p.File] = append(byFile[p.File], Breakpoint{ID: i, Line: p.Line})
	}
	wanted := s.place(byFile)
	isMajor := func(h program.Hit) bool { return !h.Minor }
	_, err := s.ownLines(program.Selection{Lines: wanted.lines}, isMajor, func(h program.Hit, frames []program.Frame) (bool, error) {
		for _, b := range slices.SortedFunc(slices.Values(wanted.in(h.Path)), func(a, b Breakpoint) int { return a.ID - b.ID }) {
			if b.Line != h.Line {
				continue
			}
			printed := Printed{Print: Print{h.Path, h.Line, prints[b.ID].Expression}, Index: b.ID}
			printed.Value, printed.Err = frames[0].Evaluate(printed.Expression)
			if err := emit(printed); err != nil {
				return false, err
			}
		}
		return false, nil
	})
	return err
}

// A Line is one that ran.
type Line struct {
	program.Hit
	Function string
	Depth    int             // how many frames of the user's are its callers
	Given    []program.Value // the variables with which its call began, if it is the First of that
	Changed  []program.Value // those that differ at the next line of its call
}

// A call is what Lines remembers of a frame.
type call struct {
	first   int // line
	last    int // index of its latest Line
	values  map[string]string
	outside bool // something has run since, that it had not called
}

// Lines returns the first of the user's lines as they ran, and whether there are more.
func (s *Session) Lines(limit int) (lines []Line, more bool, err error) {
	calls, stacks := map[uint64]*call{}, map[uint64]map[uint64]bool{}
	isNew := func(h program.Hit) bool {
		c := calls[h.Frame]
		return !h.Minor || c == nil || lines[c.last].Line != h.Line
	}
	more, err = s.ownLines(program.Selection{User: true, Lines: noLines}, isNew, func(h program.Hit, frames []program.Frame) (bool, error) {
		if frames = slices.DeleteFunc(frames, func(f program.Frame) bool { return !f.User }); len(frames) == 0 || len(lines) == limit {
			return len(lines) == limit, nil
		}
		keys := keysOf(frames)
		for key := range stacks[h.Thread] {
			if c := calls[key]; c != nil && !keys[key] {
				c.outside = true
			}
		}
		stacks[h.Thread], lines = keys, append(lines, Line{Hit: h, Function: frames[0].Function, Depth: len(frames) - 1})
		values, err := variables(frames[0])
		calls[h.Frame] = noteChanges(lines, calls[h.Frame], values)
		return false, err
	})
	return lines, more, err
}

// noteChanges takes the variables at the last of some lines. c is what had its frame before, if anything.
func noteChanges(lines []Line, c *call, values []program.Value) *call {
	line := &lines[len(lines)-1]
	changes := &line.Given
	if c == nil || line.First || !line.Later && c.outside && c.first == line.Line {
		c, line.First = &call{first: line.Line, values: map[string]string{}}, true
	} else {
		changes = &lines[c.last].Changed
	}
	for _, v := range values {
		// JavaScript has each variable from the start of its block.
		if cmp.Or(c.values[v.Name], "undefined") != v.Text && v.Text != program.Unavailable {
			c.values[v.Name], *changes = v.Text, append(*changes, program.Value{Name: v.Name, Text: v.Text})
		}
	}
	c.last, c.outside = len(lines)-1, false
	return c
}
