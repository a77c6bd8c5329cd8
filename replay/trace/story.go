package trace

import (
	"sort"
	"time"

	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/calls"
)

// A story is all that one replay has shown. Its times count from the start of the recording.
type story struct {
	*calls.Tree
	origin time.Time
	report *report.Report // nil for a whole process
	name   string

	arrived, began, ended time.Duration // at the gateway; at the function; with the response
	warm                  time.Duration // until when the function was starting

	lanes     []*lane
	answerer  *lane
	stretches []stretch
	stalls    []recording.Stall
	spans     []calls.Span
	shortest  uint64 // the instructions below which spans were dropped

	path     []step
	findings map[Finding]time.Duration // by all but their Duration
}

// A stretch is what one thread ran from one event to the next.
type stretch struct {
	interval
	first, last uint64 // counts of instructions
	thread      uint32
}

type interval struct{ from, to time.Duration }

func (i interval) length() time.Duration { return max(i.to-i.from, 0) }
func (i interval) within(other interval) interval {
	return interval{max(i.from, other.from), min(i.to, other.to)}
}

// A lane has what it did in the order of time.
type lane struct {
	name  string
	waits []wait
	runs  []burst
}

// A burst is a lane's part of a stretch.
type burst struct {
	interval
	thread uint32
	node   int32 // that ran most
}

// A wait is time in which a lane did not run.
type wait struct {
	interval
	ready  time.Duration // from when it only waited to be run
	kind   Kind
	what   string
	node   int32
	thread uint32
	waker  *lane // that ended it, if one did
}

func (s stretch) timeAt(count uint64) time.Duration {
	return s.from + time.Duration(float64(s.length())*float64(count-s.first)/float64(max(s.last-s.first, 1)))
}

// timeAt estimates when an instruction ran.
func (s *story) timeAt(count uint64) time.Duration {
	i := sort.Search(len(s.stretches), func(i int) bool { return s.stretches[i].last > count })
	switch {
	case count == 0:
		return min(s.began, s.stretches[0].from)
	case i == len(s.stretches):
		return max(s.stretches[i-1].to, s.ended)
	}
	return s.stretches[i].timeAt(count)
}

// lostIn returns how much of a stall falls into an interval.
func lostIn(stall recording.Stall, i interval) time.Duration {
	overlap := i.within(interval{stall.At, stall.At + stall.Span}).length()
	return time.Duration(float64(overlap) * float64(stall.Lost) / float64(stall.Span))
}

// overlapping returns those of some things, which follow one another, that lie partly in an interval.
func overlapping[T interface{ bounds() interval }](all []T, i interval) []T {
	all = all[sort.Search(len(all), func(k int) bool { return all[k].bounds().to > i.from }):]
	return all[:sort.Search(len(all), func(k int) bool { return all[k].bounds().from >= i.to })]
}

func (i interval) bounds() interval { return i }
