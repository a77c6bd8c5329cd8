//go:build linux && amd64

// Package program is what a debugger needs of a language: the lines that ran, and the stacks and values
// at each. One package for each language provides it.
package program

import (
	"path"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A Direction is one in time.
type Direction bool

// The directions.
const (
	Forwards  Direction = true
	Backwards Direction = false
)

// A Program stands at one moment of a replay. Frames and values last until it moves.
type Program interface {
	// Search visits the selected hits after or before the present moment, the nearest first, until visit is
	// done. That may call Go.
	Search(d Direction, s Selection, visit func(Hit) (done bool, err error)) (done bool, err error)
	Go(Hit) error
	// Here returns what Go needs in order to come back to the present moment.
	Here() Hit
	// Rewind goes to the very beginning, or if d is Forwards to the very end.
	Rewind(d Direction) error
	// Raised goes to the exception, panic or fault that is most likely why the call failed, and describes
	// it. It returns "" if there is none, and then stands anywhere.
	Raised() (string, error)
	// Stuck goes to where the call was when its time was up.
	Stuck() error
	// Caller returns the thread that got the request.
	Caller() uint64
	// SharesThreads reports whether one thread may serve several calls by turns.
	SharesThreads() bool

	// Threads returns all that run the language's code. The first is the one to look at.
	Threads() ([]Thread, error)
	// Stack returns a thread's frames, the innermost first. It may stop after that with the key until, unless that is 0.
	Stack(thread, until uint64) ([]Frame, error)
	// Files lists the paths that are known so far, and Text returns what the runtime has of one.
	Files() []string
	Text(path string) (text string, ok bool)
	Close()
}

// A Hit is the moment at which a line is about to run.
type Hit struct {
	At     timeline.Position
	Thread uint64
	Frame  uint64 // as Frame.Key
	Path   string
	Line   int
	User   bool
	// Minor means that it may only continue its line, as compiled code does. Breakpoints ignore it.
	Minor bool
	// First and Later say whether it begins its call, where that is known.
	First, Later bool
	// Earlier means that its thread is known to have begun before the scene.
	Earlier bool
}

// A Selection says which hits are wanted.
type Selection struct {
	User  bool                           // all of the user's own code
	Lines func(path string) map[int]bool // and these, in any file
}

// A Thread is an operating system's, a goroutine, or a chain of callbacks.
type Thread struct {
	ID   uint64
	Name string
}

// A Frame is a call that has not returned.
type Frame struct {
	Function string
	Path     string
	Line     int
	User     bool
	// Key is the same for all hits of this call. A later call in its place may have it too.
	Key uint64

	Scopes   []Scope // the locals first
	Evaluate func(expression string) (Value, error)
}

// Awaiting begins the Function of a frame that is on no stack, but waits for those before it.
const Awaiting = "async "

// A Scope is a group of variables.
type Scope struct {
	Name   string
	Values func() ([]Value, error)
}

// A Value is a variable, a part of one, or a result.
type Value struct {
	Name, Type string
	Text       string // as the language would write it, abridged
	True       bool   // as a condition
	Parts      func() ([]Value, error)
}

// Unavailable is the Text of a variable that a compiler has done away with, at this line.
const Unavailable = "<optimized out>"

// Limits on what is shown of a value.
const (
	MaxText    = 1000 // characters of a string
	MaxParts   = 1000
	MaxPreview = 12   // parts in its Text
	MaxDepth   = 1000 // of a stack
)

// Key combines numbers for Frame.Key.
func Key(parts ...uint64) (key uint64) {
	for _, part := range parts {
		key = (key ^ key>>29 ^ part) * 0x9e3779b97f4a7c15
	}
	return key
}

// Preview writes some of a value's parts between brackets.
func Preview(opening, closing string, count int, part func(i int) string) string {
	var texts []string
	size := 0
	for i := 0; i < min(count, MaxPreview) && size < MaxText/4; i++ {
		texts = append(texts, part(i))
		size += len(texts[i])
	}
	if len(texts) < count {
		texts = append(texts, "...")
	}
	return opening + strings.Join(texts, ", ") + closing
}

// IsTemplate reports whether a file is the server that OpenFaaS's templates, and ours, put around a
// function's handler.
func IsTemplate(file string, others []string) bool {
	if name := path.Base(file); name != "index.py" && name != "index.js" && name != "reseed.py" && name != "reseed.js" {
		return false
	}
	for _, other := range others {
		if strings.HasPrefix(path.Base(other), "handler.") && path.Dir(other) != path.Dir(file) && path.Base(path.Dir(file)) != "function" &&
			!strings.HasPrefix(file, path.Dir(other)+"/") {
			return true
		}
	}
	return false
}

// An UnsupportedError means that only gdb can debug a process.
type UnsupportedError struct{ Runtime, Supported string }

func (e *UnsupportedError) Error() string {
	return e.Runtime + " is not supported at the level of its source lines, which takes " + e.Supported
}
