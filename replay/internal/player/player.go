// Package player is the replayer, of which package replay shows a part.
//
// Each recorded process gets an executor in a sandbox. For each event in its log the guest's own
// code runs natively until it arrives, the registers are checked against the recorded digest, and
// the effects are applied. No system call is made for the guest, and nothing is read but the
// recording. A process is replayed from its own log alone; processes wait for each other only to
// keep their output in order.
//
// The replay of an invocation first seeks: it begins at the nearest keyframe and runs, without
// output, to the request. On the way it captures keyframes of its own for a Cache, from a table of
// the guest's mappings and from the pages that differ from what those show.
package player

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
)

// DefaultMaxMemory is the limit on a replay's memory, in bytes, unless Options sets another.
const DefaultMaxMemory = 4 << 30

// Options adjusts a replay. Its zero value replays everything, and discards the output.
type Options struct {
	Stdout, Stderr io.Writer
	// Remark gets what a reader should know about the replay, as it comes up.
	Remark func(text string)
	// MaxMemory bounds the guests' memory and the files that they map, together.
	MaxMemory int64
	// From skips the beginning. Each process starts at its first keyframe or program after it.
	From time.Duration
	// Objects reads what the guest read from buckets. Without it, a recording that refers to an
	// object does not replay. Give one only for a recording whose origin is trusted.
	Objects ObjectReader

	// Request and Response get an invocation's messages, as they were on the wire.
	Request, Response io.Writer
	// Cache, if not nil, keeps keyframes from one replay of an invocation for the next.
	Cache Cache
	// KeyframeSpacing is the time that a replay takes from one of those to the next: 600 ms unless set.
	KeyframeSpacing time.Duration
}

func (o Options) withDefaults() Options {
	for _, w := range []*io.Writer{&o.Stdout, &o.Stderr, &o.Request, &o.Response} {
		*w = cmp.Or(*w, io.Discard)
	}
	o.MaxMemory = cmp.Or(o.MaxMemory, DefaultMaxMemory)
	o.KeyframeSpacing = cmp.Or(o.KeyframeSpacing, 600*time.Millisecond)
	if o.Remark == nil {
		o.Remark = func(string) {}
	}
	return o
}

// A Cache holds keyframes of one recording, and so its secrets. It may lose or damage any of them,
// which only costs time. Put may run beside the other methods, but not beside itself.
type Cache interface {
	Names() ([]string, error)
	Get(name string) (io.ReadCloser, error)
	Put(name string, data []byte) error
}

// An ObjectReader reads a recording's Object sources.
type ObjectReader interface {
	// ReadAt fills all of p from the source with the given name.
	ReadAt(ctx context.Context, name string, p []byte, offset uint64) error
}

// A Result says how the recorded command ended, and what its replay took.
type Result struct {
	Status    int // as a shell gives it: 128+N after signal N
	Events    uint64
	Processes int
	Jumps     uint64 // stretches that were skipped, after a forced preemption
}

// Run replays a whole recording.
func Run(r *recording.Recording, o Options) (Result, error) {
	return run(r, o.withDefaults())
}

// Invocation replays one call.
func Invocation(r *recording.Recording, inv *recording.Invocation, o Options) (Result, error) {
	if inv.Missing != "" {
		return Result{}, &IncompleteError{[]string{printable.Text(inv.Missing)}}
	}
	o.From = 0
	return runInvocation(r, inv, o.withDefaults())
}

// Keyframe captures a process just before an event.
func Keyframe(r *recording.Recording, log uint32, event uint64, o Options, emit func(*recording.Event) error) error {
	o.From = 0
	return makeKeyframe(r, log, event, o.withDefaults(), emit)
}

// A Divergence is the first place at which a replay departs from its recording.
type Divergence struct {
	Log      uint32
	Event    uint64 // counted from 1 within the log
	Thread   uint32
	Time     time.Duration
	Expected string
	Got      string
	Cause    string // the likely one
}

func (d *Divergence) Error() string {
	return fmt.Sprintf("the replay diverged at event %d:%d (thread %d, %.6f s into the recording)\n"+
		"  expected:     %s\n  got:          %s\n  likely cause: %s",
		d.Log, d.Event, d.Thread, d.Time.Seconds(), d.Expected, d.Got, d.Cause)
}

// An IncompleteError lists what a recording lacks.
type IncompleteError struct {
	Missing []string
}

func (e *IncompleteError) Error() string {
	const shown = 10
	text := "the replay is not exact, because the recording is incomplete:\n  " +
		strings.Join(e.Missing[:min(len(e.Missing), shown)], "\n  ")
	if len(e.Missing) > shown {
		text += fmt.Sprintf("\n  and %d more", len(e.Missing)-shown)
	}
	return text
}
