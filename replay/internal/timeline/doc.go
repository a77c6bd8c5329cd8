// Package timeline moves through a replay in both directions, to the instruction.
//
// A Position is an event, and the instructions that its thread has run since the event before. A Cursor
// is a guest that stands at one. It passes whole events natively, and counts the rest under the
// translator. It cannot go back, so it leaves forks of itself on the way, the checkpoints, and begins
// again from the nearest. Those lie densely around the place of interest, and are thinned out further
// away.
//
// Everything else is a Search: a copy of a cursor runs ahead with hooks, or runs through the stretches
// between checkpoints from the last to the first, and reports what it has seen there.
//
// The log jumps over a stretch that ended in a forced preemption, and gives only the state at its end.
// Such a stretch is run until the registers and all of the memory are in that state, which measures
// it and verifies it. If that never happens, it counts as empty, and the user is told.
package timeline
