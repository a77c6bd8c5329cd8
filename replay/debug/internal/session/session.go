//go:build linux && amd64

// Package session is the debugger, apart from any language and any protocol: where it opens, and what
// stepping, breakpoints and prints mean in terms of the lines that ran.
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

// A Reason says why a session stands where it does.
type Reason int

// The reasons.
const (
	Stepped Reason = iota
	AtBreakpoint
	Changed // a watched variable has
	Failed  // this is where the call went wrong
	AtStart
	AtEnd
	Paused
)

// A Stop ends each move.
type Stop struct {
	Reason      Reason
	Text        string
	Breakpoints []int // their ids
}

// A Session moves one program.
type Session struct {
	program.Program
	Subject *program.Subject
	// Log gets what logpoints say.
	Log func(text string)

	onLine      bool                    // it stands at a hit, and not in the middle of a line
	failure     *failure                // nil until it has been sought
	breakpoints map[string][]Breakpoint // by their path, as it was given
	watch       *watch
}

type failure struct {
	Stop
	at     program.Hit
	onLine bool
	thread uint64 // to look at there, or 0 for the program's choice
}

// New returns a session that has not yet been opened.
func New(p program.Program, s *program.Subject) *Session {
	return &Session{Program: p, Subject: s, Log: func(string) {}, breakpoints: map[string][]Breakpoint{}}
}

// Open goes to the failure, or else to the first of the user's lines.
func (s *Session) Open() (Stop, error) {
	if s.failure == nil {
		stop, thread, err := s.findFailure()
		if err != nil {
			return stop, err
		}
		s.failure = &failure{stop, s.Here(), s.onLine, thread}
	}
	s.onLine = s.failure.onLine
	return s.failure.Stop, s.Go(s.failure.at)
}

func isUser(f program.Frame) bool { return f.User }

// Threads is as for a program.Program, but at the failure the first is the call's own.
func (s *Session) Threads() ([]program.Thread, error) {
	threads, err := s.Program.Threads()
	if f := s.failure; f != nil && f.at.At == s.Here().At {
		if i := slices.IndexFunc(threads, func(t program.Thread) bool { return t.ID == f.thread }); i > 0 {
			threads[0], threads[i] = threads[i], threads[0]
		}
	}
	return threads, err
}

// stack returns the frames of the thread to look at.
func (s *Session) stack() ([]program.Frame, uint64, error) {
	threads, err := s.Threads()
	if err != nil || len(threads) == 0 {
		return nil, 0, err
	}
	frames, err := s.Stack(threads[0].ID, 0)
	return frames, threads[0].ID, err
}

func noLines(string) map[int]bool { return nil }

func (s *Session) goToNearest(d program.Direction) (found bool, err error) {
	found, err = s.Search(d, program.Selection{User: true, Lines: noLines}, func(h program.Hit) (bool, error) {
		if h.Minor {
			return false, nil
		}
		return true, s.Go(h)
	})
	s.onLine = found
	return found, err
}

// goToEdge goes to the first or the last of the user's lines.
func (s *Session) goToEdge(d program.Direction) (Stop, error) {
	if err := s.Rewind(d); err != nil {
		return Stop{}, err
	}
	stop := Stop{Reason: AtStart, Text: "this is the first line of your code that ran"}
	if d == program.Forwards {
		stop = Stop{Reason: AtEnd, Text: "this is the last line of your code that ran"}
	}
	found, err := s.goToNearest(!d)
	if !found {
		stop.Text = "no line of your own code ran"
	}
	return stop, err
}

// Source returns a file's text from the recording.
func (s *Session) Source(file string) (string, bool) {
	if text, ok := s.Subject.Texts[path.Clean(file)]; ok {
		return string(text), true
	}
	return s.Text(file)
}

// ErrNoSuchFile means that no file which is known so far has a name.
var ErrNoSuchFile = errors.New("the recording has no such source file")

// Resolve returns the recorded path that ends most like one which a user gave.
func (s *Session) Resolve(given string) (string, error) {
	var best []string
	longest := 1
	for _, known := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Subject.TextPaths(), s.Files())))) {
		length := commonEnding(given, known)
		if _, own := s.Subject.Texts[known]; own && length > 0 {
			length++ // the user's handler.py, before a library's
		}
		if known == given {
			return known, nil
		} else if length > longest {
			best, longest = nil, length
		}
		if length == longest {
			best = append(best, known)
		}
	}
	switch len(best) {
	case 0:
		return "", fmt.Errorf("%w as %s", ErrNoSuchFile, given)
	case 1:
		return best[0], nil
	}
	return "", fmt.Errorf("%s may be %s: give more of its path", given, strings.Join(best[:min(len(best), 4)], " or "))
}

// commonEnding returns twice the number of elements with which two paths end alike.
func commonEnding(given, known string) (length int) {
	a, b := strings.Split(path.Clean(strings.ReplaceAll(given, `\`, "/")), "/"), strings.Split(known, "/")
	for n := 1; n <= min(len(a), len(b)) && a[len(a)-n] == b[len(b)-n]; n++ {
		length += 2
	}
	// A relative path is one that was typed, and all of it counts.
	if !path.IsAbs(given) && !strings.Contains(given, `:`) && a[0] != ".." && length < 2*len(a) {
		return 0
	}
	return length
}

// Frame returns the innermost of the user's in the thread to look at, or else its innermost.
func (s *Session) Frame() (program.Frame, error) {
	frames, _, err := s.stack()
	if len(frames) == 0 {
		return program.Frame{}, cmp.Or(err, errors.New("no code of the language is running here"))
	}
	return frames[max(slices.IndexFunc(frames, isUser), 0)], nil
}
