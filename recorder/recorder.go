// Package recorder runs a command under the stub, and stores what it does.
//
// The calling process is the command's parent and its supervisor. The command also gets a standby:
// a copy of the calling program that sleeps, and takes over the recording if the supervisor dies.
package recorder

import (
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/store"
)

// DefaultKeyframeSpacing keeps the replay of any call within a few seconds.
const DefaultKeyframeSpacing = 3 * time.Second

// Options says what to record, and where.
type Options struct {
	Command []string // its first word is looked up in PATH
	Name    string   // of the function; in a store it is by default that of the command or its script

	// Dir, an empty or new folder, gets a plain recording that needs nothing else. Without it, the
	// recording goes into Store, and its invocations are listed there.
	Dir   string
	Store store.Config
	// Retention, unless it is zero, is applied to the store every few hours. That takes Helpers.
	Retention store.Retention
	// CacheDir keeps what is worked out once for each program and library. It is optional.
	CacheDir string

	// S3Endpoint is the URL of a store that speaks TLS. The command is pointed at a local endpoint that
	// stands in for it, so that what it reads there need not be copied. It needs Helpers.
	S3Endpoint string

	// KeyframeInterval asks for keyframes by the clock. KeyframeSpacing asks a server for one whenever
	// its replay from the last would take that long. With neither, keyframes only end gaps.
	KeyframeInterval, KeyframeSpacing time.Duration
	// Witness puts the command into a cgroup of its own, and has the kernel watch that. It needs root, Store and CacheDir.
	Witness bool
	// Helpers says that the calling program begins with RunHelper, so that copies of it can be started.
	Helpers bool
	// Remark, if set, is told at once when the recording cannot be written, and when it can again.
	Remark func(text string)
}

// A Result says how a command that was started has ended, and how its recording went.
type Result struct {
	State       *os.ProcessState
	Recording   uuid.UUID // in the store
	Invocations int
	Gaps        []string // the distinct reasons for gaps
	Err         error    // the recording is incomplete, or has not all reached the store yet
}

// Record runs a command in this process's place. The command gets its environment, all the
// descriptors that it inherited, of which it keeps only stderr, and the signals that it is sent from
// now on. So a process can record only once.
//
// An error means that the command did not start. Trouble with the recording never stops it.
func Record(o Options) (Result, error) { return record(o) }

// RunHelper does the work of this process if Record started it, as a standby for one. If ran is true,
// the program should exit.
func RunHelper() (ran bool, err error) {
	if len(os.Args) != 2 || helpers[os.Args[1]] == nil {
		return false, nil
	}
	return true, helpers[os.Args[1]]()
}
