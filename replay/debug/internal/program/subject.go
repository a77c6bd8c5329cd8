//go:build linux && amd64

package program

import (
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A Subject is what is being debugged, in any language.
type Subject struct {
	*timeline.Timeline
	Invocation *recording.Invocation // nil for a whole process
	Started    time.Time             // what the events' times count from
	Remark     func(text string)

	// These are as at the end.
	Modules []*image.Module
	Texts   map[string][]byte // the user's source files
}

// TextPaths lists those of Texts.
func (s *Subject) TextPaths() []string { return slices.Sorted(maps.Keys(s.Texts)) }

// Served reports whether the scene begins with a request to a server, and not with a process.
func (s *Subject) Served() bool { return s.Invocation != nil && s.Invocation.Stream == 0 }

// Answered returns the position from which nothing can have caused the call's failure.
func (s *Subject) Answered() timeline.Position {
	if !s.Served() || s.Invocation.Outcome != recording.OutcomeError || s.Invocation.Status < 500 || s.Invocation.Response.First < s.Number(0) {
		return s.End()
	}
	return s.After(int(s.Invocation.Response.First - s.Number(0)))
}

// GaveUp returns the position at which the call's time was up.
func (s *Subject) GaveUp() timeline.Position {
	if s.Invocation == nil || s.Invocation.Outcome != recording.OutcomeTimeout {
		return s.End()
	}
	// If the call went on to answer, it is not known when the caller left. Its middle is where its time went.
	took := s.Invocation.Duration
	if s.Invocation.Response.Size > 0 {
		took /= 2
	}
	deadline := s.Invocation.Started.Add(took).Sub(s.Started)
	next := sort.Search(len(s.Events), func(i int) bool { return s.Events[i].Time > deadline })
	if next < len(s.Events) && s.Events[next].Kind == recording.Preempt { // it was in that stretch
		next++
	} else if next < len(s.Events) && s.Took(next) > time.Millisecond {
		// Any processor runs an instruction in 4 ns, and this many are enough to get into a loop.
		const most = 20 << 20
		return timeline.Position{Event: next, Steps: uint64(min(max(s.Took(next)-(s.Events[next].Time-deadline), 0)/4, most))}
	}
	return s.After(max(next-1, 0))
}

// LastFault returns the event of the fault that ended the process, if one did.
func (s *Subject) LastFault() (event int, ok bool) {
	if s.Ending == nil || s.Ending.Kind != recording.End || s.Ending.Number != recording.Killed {
		return 0, false
	}
	for event, e := range slices.Backward(s.Events) {
		if e.Kind == recording.Fault && int64(e.Number) == s.Ending.Result {
			return event, true
		}
	}
	return 0, false
}

// A View is the part of a Program that moves, where that is the exact replay itself.
type View struct {
	*Subject
	Cursor *timeline.Cursor
}

// Go is as for a Program.
func (v *View) Go(h Hit) error { return v.Cursor.Seek(h.At) }

// Here is as for a Program.
func (v *View) Here() Hit { return Hit{At: v.Cursor.At()} }

// Rewind is as for a Program.
func (v *View) Rewind(d Direction) error {
	if d == Forwards {
		return v.Cursor.Seek(v.End())
	}
	return v.Cursor.Seek(v.Start())
}

// Stuck is as for a Program.
func (v *View) Stuck() error { return v.Cursor.Seek(v.GaveUp()) }

// Visit runs a search for hits from the present moment, which it leaves out.
func (v *View) Visit(d Direction, s timeline.Search[Hit], visit func(Hit) (bool, error)) (bool, error) {
	present := v.Cursor.At()
	s.Visit = func(seen timeline.Sighting[Hit]) (bool, error) {
		if seen.What.At = seen.At; seen.At == present {
			return false, nil
		}
		return visit(seen.What)
	}
	if d == Forwards {
		return s.Forwards(v.Cursor, v.End())
	}
	return s.Backwards(v.Timeline, present)
}
