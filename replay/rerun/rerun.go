// Package rerun runs changed code against recorded calls.
//
// Prepare replays the calls exactly, and writes down what each got from outside: its request, clock readings, chance,
// files, and the answers of the servers that it asked. Run starts the changed code in a sandbox with no way out, gives
// it those, and compares its responses and its writes with the recorded ones. The two are joined by a stream of bytes,
// so that recordings and code may be on different machines.
package rerun

import (
	"context"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/rerun/internal/verdict"
)

// A Process names calls that one recorded process has served.
type Process struct {
	// Open returns its recording, and how to replay that.
	Open func() (*recording.Recording, replay.Options, error)
	// Calls are in the order of their requests.
	Calls []Call
}

// A Call is one to rerun.
type Call struct {
	*recording.Invocation
	// Earlier means that it is run only for the state that it leaves in the process.
	Earlier bool
	// Skipped is how many calls the process had served before it that are left out.
	Skipped int
}

// Prepare writes what Run needs. It holds secrets, as the recordings do.
func Prepare(w io.Writer, processes []Process) error { return prepare(w, processes) }

// Statements replays a call for the moments that its timeline has only as connections: the statements that it gave
// to Redis and PostgreSQL, and its requests inside TLS.
func Statements(r *recording.Recording, call *recording.Invocation, o replay.Options) ([]recording.Moment, error) {
	return statements(r, call, o)
}

// Options says what to run. With no Command, Image or Source, the recorded command is run as it is now.
type Options struct {
	Command []string
	Image   string
	// Source is a folder that is laid over the recorded code: at SourceAt, or else where its files fit.
	Source, SourceAt string

	Env     []string      // NAME=VALUE, over the recorded variables
	Port    int           // to which the requests go, if the program listens on several
	Timeout time.Duration // for each call; by default in proportion to what it took
	Ignore  []string      // patterns for differences that do not count
	Reveal  bool          // secrets are not masked

	Home     string // the data folder, if there is one
	Remark   func(text string)
	Progress func(done, total int)
}

// Run reads what Prepare wrote, and yields a result for each call that was asked for.
func Run(ctx context.Context, prepared io.Reader, o Options, yield func(*Result) error) error {
	return run(ctx, prepared, o, yield)
}

// RunHelper does the work of a sandbox's first process, if this one is that. A program that calls Run has to call
// it before anything else.
func RunHelper() (played bool, err error) { return runHelper() }

type (
	// A Verdict says how a rerun went.
	Verdict = verdict.Verdict
	// A Difference is one between a recorded call and its rerun.
	Difference = verdict.Difference
)

// The verdicts.
const (
	Same         = verdict.Same         // it succeeded, and did and answered the same again
	Fixed        = verdict.Fixed        // it had failed, and now succeeds
	StillFailing = verdict.StillFailing // it had failed, and fails again
	Changed      = verdict.Changed      // it had succeeded, and now answers or writes otherwise
	Unanswered   = verdict.Unanswered   // the recording lacks something that is needed to tell
)

// A Result is that of one call. Its text is masked and abridged, but not escaped.
type Result struct {
	ID       uuid.UUID `json:"id"`
	CallID   string    `json:"callId"`
	Function string    `json:"function"`
	Method   string    `json:"method"`
	Path     string    `json:"path"`
	Verdict  Verdict   `json:"verdict"`
	Recorded Ending    `json:"recorded"`
	Rerun    Ending    `json:"rerun"`

	Differences []Difference `json:"differences,omitempty"`
	Omitted     int          `json:"omitted,omitempty"`    // differences beyond the limit
	Unanswered  []string     `json:"unanswered,omitempty"` // what was asked, and not sent
	Writes      []string     `json:"writes,omitempty"`     // that the rerun made, and that went nowhere
	// State means that what earlier calls have left in the process decides the result.
	State  bool     `json:"state,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Output string   `json:"output,omitempty"` // the end of what the code printed, if it failed
}

// An Ending says how a call ended.
type Ending struct {
	Status   int               `json:"status"` // 0 if none was sent
	Outcome  recording.Outcome `json:"outcome"`
	Detail   string            `json:"detail,omitempty"`
	Duration time.Duration     `json:"durationNs"`
}

// Passes reports whether the result is one that lets a change through.
func (r *Result) Passes() bool { return r.Verdict == Same || r.Verdict == Fixed }
