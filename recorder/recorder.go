// Package recorder runs a command under the stub, and stores what it does.
//
// The calling process is the command's parent and its supervisor. A command that runs for more
// than a moment also gets a standby: a copy of the calling program that sleeps, and takes over the
// recording if the supervisor dies.
package recorder

import (
	"os"
	"time"
)

// Options says what to record, and where.
type Options struct {
	Command []string // its first word is looked up in PATH
	Dir     string   // for the recording; empty or new
	Name    string   // a label, which is optional
	// CacheDir keeps what is worked out once for each mapped file. It is optional.
	CacheDir string
	// KeyframeInterval asks for keyframes at which a replay can start. With 0 they only end gaps.
	KeyframeInterval time.Duration
	// StandbyArgs are the arguments, if any, with which the calling program runs Standby.
	StandbyArgs []string
}

// A Result says how a command that was started has ended, and how its recording went.
type Result struct {
	State *os.ProcessState
	Gaps  []string // the distinct reasons for gaps
	Err   error    // the recording is incomplete
}

// Record runs a command in this process's place. The command gets its environment, all the
// descriptors that it inherited, of which it keeps only stderr, and the signals that it is sent from
// now on. So a process can record only once.
//
// An error means that the command did not start. Trouble with the recording never stops it.
func Record(o Options) (Result, error) { return record(o) }

// Standby is the main function of a standby. It returns when the recording is over.
func Standby() error { return standby() }
