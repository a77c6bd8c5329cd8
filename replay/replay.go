// Package replay runs a recording again.
//
// Each recorded process runs its own code natively in a sandbox, and its system calls are answered
// from the log. Its registers and its output are checked against the recorded digests at each event.
package replay

import (
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

// DefaultMaxMemory is the limit on a replay's memory, in bytes, unless Options sets another.
const DefaultMaxMemory = player.DefaultMaxMemory

type (
	// Options adjusts a replay. Its zero value replays everything, and discards the output.
	Options = player.Options
	// A Cache holds keyframes of one recording, and so its secrets.
	Cache = player.Cache
	// An ObjectReader reads a recording's Object sources.
	ObjectReader = player.ObjectReader
	// A Result says how the recorded command ended, and what its replay took.
	Result = player.Result
	// A Divergence is the first place at which a replay departs from its recording.
	Divergence = player.Divergence
	// An IncompleteError lists what a recording lacks.
	IncompleteError = player.IncompleteError
)

// Run replays a recording. Without an error, the replay was exact. The error is a *Divergence if
// the guest did something else, and an *IncompleteError if all that was recorded replayed, but
// something was not recorded.
func Run(r *recording.Recording, o Options) (Result, error) { return player.Run(r, o) }

// Invocation replays the process that served a call, from the nearest keyframe to the call's last
// event. The output and the Result, which has no Status, are those of the stretch from its request
// on. Errors are as for Run. Bytes that a Span counts as Unseen are left out of its message.
func Invocation(r *recording.Recording, inv *recording.Invocation, o Options) (Result, error) {
	return player.Invocation(r, inv, o)
}

// Keyframe replays a log up to an event, and passes on the events of a keyframe that holds the
// process's state just before it. Each is valid only during its call of emit.
func Keyframe(r *recording.Recording, log uint32, event uint64, o Options, emit func(*recording.Event) error) error {
	return player.Keyframe(r, log, event, o, emit)
}
