// Package debug moves through a replay forwards and backwards, at the lines of the user's own code.
//
// Python and Go are read from outside the exact replay. Node.js is run again under its inspector, with the
// recorded answers. Any process can be debugged with gdb. docs/debugging.md is the manual.
//
// Each function runs recorded code in a sandbox, and reads nothing but the recording. What it gives comes
// from the guest: it may hold secrets, control characters and invalid UTF-8.
package debug

import (
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

// A Target is one process of a recording.
type Target struct {
	Recording  *recording.Recording
	Invocation *recording.Invocation // nil for a whole run
	// Log chooses a process of a whole run. By default it is the one that the run's failure came from.
	Log     uint32
	Options replay.Options
}

// ServeDAP answers one client of the Debug Adapter Protocol, until that leaves.
func ServeDAP(t Target, in io.Reader, out io.Writer) error { return serveDAP(t, in, out) }

// ServeGDB answers one client of gdb's remote protocol, until that leaves.
func ServeGDB(t Target, in io.Reader, out io.Writer) error { return serveGDB(t, in, out) }

// Sources returns the user's source files that the recording has, by their paths.
func Sources(t Target) (map[string][]byte, error) { return sources(t) }

// Count replays a call, or every process of a whole run, under the translator. It returns how many
// instructions they ran.
func Count(t Target) (uint64, error) { return count(t) }

// A Print asks for an expression's value each time that a line is about to run.
type Print struct {
	File       string `json:"file"`
	Line       int    `json:"line"`
	Expression string `json:"expression"`
}

var printSyntax = regexp.MustCompile(`(?s)^\s*(.+?):\s*(\d+)\s*=\s*(\S.*?)\s*$`)

// ParsePrint reads FILE:LINE=EXPRESSION.
func ParsePrint(text string) (Print, error) {
	if match := printSyntax.FindStringSubmatch(text); match != nil {
		if line, err := strconv.Atoi(match[2]); err == nil && line > 0 {
			return Print{match[1], line, match[3]}, nil
		}
	}
	return Print{}, fmt.Errorf("%.80q is no print: write FILE:LINE=EXPRESSION, as in handler.py:42=order.total", text)
}

// A Printed is one hit of a Print, with the path that the recording has for its file.
type Printed struct {
	Print
	Value string `json:"value,omitempty"`
	Error string `json:"error,omitempty"` // why there is no value
}

// Prints passes on every hit of some prints, in order. It remarks on any that has none.
func Prints(t Target, prints []Print, emit func(Printed) error) error {
	return listPrints(t, prints, emit)
}

// A Line is one of the user's that ran.
type Line struct {
	Thread   int        `json:"thread"` // counted from 1, as they appear; for Node.js, a chain of promises
	Depth    int        `json:"depth"`  // how many of the user's calls it is within, other than its own
	Function string     `json:"function"`
	File     string     `json:"file"`
	Line     int        `json:"line"`
	Text     string     `json:"text"`
	First    bool       `json:"first,omitempty"`   // of its call
	Given    []Variable `json:"given,omitempty"`   // with which that began, if so
	Changed  []Variable `json:"changed,omitempty"` // by the time of that call's next line
}

// A Variable is a local one, with its value as the language would write it.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Lines returns the first of the user's lines as they ran, and whether there are more.
func Lines(t Target, limit int) (lines []Line, more bool, err error) { return listLines(t, limit) }

// MaxPath is how many lines of each target are compared.
const MaxPath = 200_000

// A Parting says how far two targets ran the same lines of the user's.
type Parting struct {
	Parts bool `json:"parts"`
	Lines int  `json:"lines"`         // that the first ran before they parted, or else that were compared
	Cut   bool `json:"cut,omitempty"` // they had not parted by MaxPath
	// Last is the last line that both ran, if any. Values are the variables that differed as it began.
	Last     *Place     `json:"last,omitempty"`
	Function string     `json:"function,omitempty"`
	Values   []Contrast `json:"values,omitempty"`
	// NextA and NextB are nil for one whose thread ran no further line.
	NextA *Place `json:"nextA,omitempty"`
	NextB *Place `json:"nextB,omitempty"`
	// FailureA and FailureB are where a debugger opens one that has failed.
	FailureA *Failure `json:"failureA,omitempty"`
	FailureB *Failure `json:"failureB,omitempty"`
}

// A Failure is an exception, a panic, a fault or a timeout, at the nearest of the user's lines.
type Failure struct {
	Place
	Reason string `json:"reason"`
}

// A Place is a line, with its text if the recording has that.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// A Contrast is a local variable, with its value in each of two targets.
type Contrast struct {
	Name string `json:"name"`
	A    string `json:"a"`
	B    string `json:"b"`
}

// Part finds the first of the user's lines after which two targets go different ways.
func Part(a, b Target) (*Parting, error) { return part(a, b) }
