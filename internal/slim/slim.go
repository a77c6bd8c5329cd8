// Package slim gives back the memory that a program has touched only while it started.
//
// Reprise is one file with all of the platform's libraries, whose initialisers run in every role. A
// supervisor would carry their pages for weeks.
package slim

import (
	"runtime/debug"
	"time"
)

// Soon does so after a moment, so that a short command pays nothing.
func Soon() {
	time.AfterFunc(300*time.Millisecond, func() {
		debug.FreeOSMemory()
		unmapProgram()
	})
}
