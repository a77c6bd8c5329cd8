// Package stage opens a recorded call, or a recorded command, so that it can be measured.
package stage

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

// Warm is a number of calls after which a replica is taken to be like any other.
const Warm = 100

// A Target is one process of a recording.
type Target struct {
	Recording  *recording.Recording
	Invocation *recording.Invocation // nil for a whole run
	Log        uint32                // by default the call's own, or the command's
	Options    replay.Options
	// Earlier is how many calls its replica had got before, or Warm if that is more or is not known.
	Earlier int
	Masker  *mask.Masker // for what is shown of its request
}

// A Source is the calls of one function.
type Source struct {
	Function string
	Calls    []*recording.Invocation // the oldest first
	// Open returns a call's target, which lasts as long as the source.
	Open   func(*recording.Invocation) (Target, error)
	Remark func(text string)
}

// Remark tells the user something.
func (t Target) Remark(format string, args ...any) {
	if t.Options.Remark != nil {
		t.Options.Remark(fmt.Sprintf(format, args...))
	}
}

// Progress returns a function that takes the share of a task that is done. It remarks on that less and
// less often, and not at all if the task is quick.
func Progress(remark func(string), task string) func(share float64) {
	const first, longest = 500 * time.Millisecond, 15 * time.Second
	pause, due := first, time.Now().Add(first)
	return func(share float64) {
		if now := time.Now(); remark != nil && now.After(due) {
			pause = min(pause*3/2, longest)
			due = now.Add(pause)
			remark(fmt.Sprintf("%s: %d%%", task, int(min(100*share, 99))))
		}
	}
}

// Guard is deferred by whoever reads a guest's files and memory, which may be hostile. It also gives the
// reason for an interruption.
func Guard(ctx context.Context, err *error) {
	if problem := recover(); problem != nil {
		*err = fmt.Errorf("this recording cannot be analysed: %v\n%s", problem, debug.Stack())
	} else if *err != nil && ctx.Err() != nil {
		*err = context.Cause(ctx)
	}
}
