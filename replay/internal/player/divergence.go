package player

import "strings"

// These are parts of a Divergence's Got and Cause by which its kind is told.
const (
	gotNoEvent       = "no event in far more time than the recorded run took"
	causeInstruction = "this CPU lacks an instruction that the program used without asking cpuid; " +
		"replay on the model that recorded it"
	causeEffect = "the recording was altered, or this machine limits the replay's address space or mappings"
)

// IsLike reports whether two replays have gone wrong in the same way. A thread that never arrives is stopped anywhere.
func (d *Divergence) IsLike(other *Divergence) bool {
	return d.Log == other.Log && d.Event == other.Event &&
		(d.Got == other.Got || strings.HasPrefix(d.Got, gotNoEvent) && strings.HasPrefix(other.Got, gotNoEvent))
}

// BlamesMachine reports whether the likely cause is something that the replaying machine lacks.
func (d *Divergence) BlamesMachine() bool {
	return d.Cause == causeEffect || strings.HasPrefix(d.Cause, causeInstruction)
}
