package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/replay/internal/calls"
)

// A track is slices that nest, with each before those within it.
type track struct {
	name     string
	isScript bool
	slices   []slice
}

// A slice is a call of a function, or else a wait.
type slice struct {
	interval
	name     string
	function *calls.Function
	kind     Kind
}

func (t *track) sort() {
	slices.SortStableFunc(t.slices, func(a, b slice) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
}

// keepLongest drops the shortest of some slices.
func keepLongest(all []slice, most int) []slice {
	if len(all) > most {
		slices.SortStableFunc(all, func(a, b slice) int { return cmp.Compare(b.length(), a.length()) })
		all = all[:most]
	}
	return all
}

// criticalPath has each stall within the computation or the wait that it has lengthened.
func (s *story) criticalPath(most int) track {
	t := track{name: "critical path"}
	for _, step := range s.path {
		t.slices = append(t.slices, slice{interval: step.interval, name: step.String(), kind: step.Kind})
	}
	t.slices = keepLongest(t.slices, most)
	t.sort()
	return t
}

// scheduler returns a track for each thread that had to wait for a CPU.
func (s *story) scheduler() (all []track) {
	numbers := map[uint32]int{}
	for _, stall := range s.stalls {
		if _, known := numbers[stall.Thread]; !known {
			numbers[stall.Thread], all = len(all), append(all, track{name: fmt.Sprint("scheduler, thread ", stall.Thread)})
		}
		t := &all[numbers[stall.Thread]]
		t.slices = append(t.slices, slice{interval: interval{stall.At, stall.At + stall.Span}, name: stall.String(), kind: RunQueue})
		// Stalls that are taken together may overlap, and slices must not.
		if n := len(t.slices); n > 1 {
			t.slices[n-2].to = min(t.slices[n-2].to, stall.At)
		}
	}
	return all
}

// tracks returns two for each lane: that of its scripts, and that of its native calls and its waits.
func (s *story) tracks(mostWaits int) []track {
	all := make([]track, 2*len(s.lanes))
	// A span is listed after those within it, and stable sorting is to put it first where they look alike.
	for _, span := range slices.Backward(s.spans) {
		f, t := &s.Functions[span.Function], &all[2*span.Lane+1]
		if f.Language.IsScript() {
			t = &all[2*span.Lane]
		}
		t.slices = append(t.slices, slice{interval{s.timeAt(span.Began), s.timeAt(span.Ended)}, f.Name, f, Computation})
	}
	first, last := s.timeAt(0), s.timeAt(1<<63)
	for i, l := range s.lanes {
		var waits []slice
		for _, w := range l.waits {
			if blocked := (interval{max(w.from, first), min(w.ready, last)}); blocked.length() > 0 {
				waits = append(waits, slice{blocked, "[" + cmp.Or(w.what, string(w.kind)) + "]", nil, w.kind})
			}
			if ready := (interval{max(w.ready, first), min(w.to, last)}); ready.length() >= time.Microsecond {
				waits = append(waits, slice{ready, "[" + string(RunQueue) + "]", nil, RunQueue})
			}
		}
		scripts, natives := &all[2*i], &all[2*i+1]
		scripts.name, scripts.isScript, natives.name = l.name, true, l.name
		if natives.slices = append(natives.slices, keepLongest(waits, mostWaits)...); len(scripts.slices) > 0 {
			natives.name += ", native"
		}
		scripts.sort()
		natives.sort()
	}
	return all
}
