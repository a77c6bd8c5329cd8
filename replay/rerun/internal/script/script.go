// Package script is what a rerun knows of a recorded call, and what it has seen of the changed program.
//
// Cases travel as a stream of gob, which passes over fields that one side does not know: from wherever the
// recording lies to the command, and from there into the sandbox.
package script

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// MaxFile bounds a file that is given back, or compared.
const MaxFile = 16 << 20

// A Plan opens the stream.
type Plan struct {
	Calls int // that were asked for
}

// A Case is one call.
type Case struct {
	Call recording.Invocation // without its timeline
	// Process is set on the first case of each recorded process.
	Process *Process
	// Problem says why the call cannot be rerun.
	Problem string
	// Earlier means that it was not asked for, and is run for the state that it leaves behind.
	Earlier bool
	// Skipped is how many calls its process had served before it that are not in the stream.
	Skipped int

	Request  []byte         // as on the wire; for a process that was started for the call, its stdin
	Response *wire.Response // nil if there was no whole one
	Stretch
}

// A Process is the one that served some calls.
type Process struct {
	Manifest  recording.Manifest
	Environ   []string
	Birthmark []byte
	Sources   []string // the paths of the user's files
	Startup   Stretch  // empty if it is not in the recording
}

// A Stretch is what the recorded code got from outside, during a call or as it started.
type Stretch struct {
	Began time.Duration // as events have it
	// Wall and Monotonic are the clocks then, in nanoseconds.
	Wall, Monotonic int64

	Tapes   map[string][]Entry
	Seeds   []Seed
	Answers []Answer
	// Background has the exchanges before it that a new connection may need.
	Background []*wire.Exchange
	Reads      []File
	Writes     []File

	Overlaps bool // with another call of the process
	Jumps    bool // the log passes over some of it, in which chance may have been drawn
}

// An Entry is a reading of a clock, or a draw of chance.
type Entry struct {
	Event  uint64
	Thread uint32
	Value  int64
	Data   []byte
}

// A Seed is the state of a generator, from an event on.
type Seed struct {
	Event uint64
	Name  string
	State []byte
}

// An Answer is a recorded exchange.
type Answer struct {
	*wire.Exchange
	Claim Claim
	Child bool // another process made it, so its events are not those of the tapes
}

// A Claim says how sure it is that an exchange was the call's own.
type Claim int

// The claims, from the strongest.
const (
	Own Claim = iota
	Likely
	Unlikely
)

// A File is one that was read whole, or written.
type File struct {
	Path    string
	Content []byte
	Unknown bool // what was written could not be followed
}

// IsLive reports whether a file is one that the kernel makes up as it is read, and that says nothing which a
// process has to know about its own self.
func IsLive(name string) bool {
	if rest, ok := strings.CutPrefix(name, "/proc/"); ok {
		return !slices.ContainsFunc(strings.Split(rest, "/"), func(part string) bool {
			return slices.Contains([]string{"maps", "smaps", "mem", "exe", "auxv", "fd", "cwd", "root"}, part)
		})
	}
	return strings.HasPrefix(name, "/sys/") || IsChance(name)
}

// IsChance reports whether a file is the kernel's generator.
func IsChance(name string) bool { return name == "/dev/urandom" || name == "/dev/random" }

// Writes are the flags of open, on Linux, after which all that a call leaves in a file is its own: O_EXCL, O_TRUNC
// and O_APPEND.
const Writes = 0x80 | 0x200 | 0x400

// IsOutput reports whether writing a file is something that a function does, and not its runtime.
func IsOutput(name string) bool {
	return !strings.HasPrefix(name, "/dev/") && !strings.HasPrefix(name, "/proc/") && path.Base(path.Dir(name)) != "__pycache__"
}

// The beginnings of the names of tapes.
const (
	WallTape      = "wall"
	MonotonicTape = "monotonic"
	ChanceTape    = "chance"
)

// ClockTape returns the kind of tape for a clock's id, or "" if the clock is not recorded for reruns.
func ClockTape(id int32) string {
	const realtime, monotonic, raw, realtimeCoarse, monotonicCoarse, boot = 0, 1, 4, 5, 6, 7
	switch id {
	case realtime, realtimeCoarse:
		return WallTape
	case monotonic, raw, monotonicCoarse, boot:
		return MonotonicTape
	}
	return ""
}

// Sized names a reader of chance by how much it asks for, which tells a UUID from a handshake.
func Sized(source string, size uint64) string { return fmt.Sprint(source, " ", size) }

// A Labeller names the tapes of one stretch. Its zero value is ready.
type Labeller struct{ first map[string]uint32 }

// A Thread reads a tape. The zero one stands for any, as goroutines wander.
type Thread struct {
	ID   uint32
	Main bool
}

// Label names a tape by its kind, the runtime and who reads it. Threads race, so the main one has tapes to itself. So has
// the first other one to ask, which is the one that serves the call if the main one does not.
func (l *Labeller) Label(kind string, runtime, reader any, t Thread) string {
	label := fmt.Sprint(kind, "/", runtime, "/", reader)
	if t.Main || t.ID == 0 {
		return label
	} else if l.first == nil {
		l.first = map[string]uint32{}
	}
	if first, ok := l.first[label]; ok && first != t.ID {
		return label + "/others"
	}
	l.first[label] = t.ID
	return label + "/first"
}

// An Order tells the sandbox to run a case.
type Order struct {
	*Case
	Timeout time.Duration
	// Choice picks among exchanges that overlapping calls have made alike.
	Choice int
}

// A Take is what the changed program did with a case.
type Take struct {
	// Failure means that nothing could be run, and says why.
	Failure string

	Response *wire.Response
	Outcome  recording.Outcome
	Detail   string
	Duration time.Duration
	Output   []byte // the end of its stdout and stderr

	Made   []Made
	Writes []File
	// Startup has what the recording could not answer as the program started.
	Startup []string

	// Contested is the most exchanges that one could have been answered from.
	Contested int
	// Astray means that it did not read the clocks as often as the recorded code.
	Astray bool
	// Caches has what Node.js has drawn ahead for UUIDs.
	Caches [][]byte
	// Restarted means that the process has had to be started again since its first case.
	Restarted bool
}

// A Made is an exchange that the changed program opened.
type Made struct {
	*wire.Exchange
	Source Source
	Answer int // its index among the case's, if its Source is Recorded
}

// A Source says where an answer came from.
type Source int

// The sources.
const (
	Unanswered Source = iota
	Recorded
	Repeated // from an exchange that had been used
	Borrowed // from an earlier call
	Emulated
)

// A Setting tells the sandbox what to run, and among which files.
type Setting struct {
	Root     string // an image's files, or "" for the machine's
	Folder   string // if not "", is laid over Over
	Over     string
	Dir      string
	Writable []string // folders that have to be so, even if another user owns one on the way to them
	Command  []string
	Environ  []string
	Hostname string
	Recorder string // the folder of one that the command is launched under, or ""
	Port     int    // that gets the requests, or 0 to go by their Host and by what is listened on

	Birthmark []byte
	Startup   Stretch
}
