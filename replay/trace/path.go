package trace

import (
	"cmp"
	"fmt"
	"iter"
	"path"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/calls"
)

// maxHandovers bounds how many lanes a wait is followed through.
const maxHandovers = 16

// A step is a part of the critical path.
type step struct {
	interval
	Finding
}

// A leg is a way through one lane.
type leg struct {
	*lane
	lock      *wait // the first on the way there
	locked    *lane // which has that wait
	handovers int
}

func (s *story) findPath() {
	if s.arrived < s.began {
		s.take(interval{s.arrived, s.began}, s.began-s.arrived, Finding{Kind: Queueing, Activity: Activity{What: "at the gateway"}}, 0)
	}
	s.walk(leg{lane: s.answerer}, interval{s.began, s.ended})
}

func (s *story) walk(l leg, whole interval) {
	next := whole.from
	for _, w := range overlapping(l.waits, whole) {
		s.compute(l, interval{next, w.from})
		blocked := whole.within(interval{w.from, w.ready})
		if w.waker == nil || l.handovers == maxHandovers {
			s.spend(l, blocked, w.kind, s.withPeer(w.what, blocked), w.node, w.thread)
		} else if blocked.length() > 0 {
			onwards := leg{w.waker, l.lock, l.locked, l.handovers + 1}
			// A lane that has waited since before the call began has waited for work.
			if l.lock == nil && w.kind == Lock && w.from > s.began {
				onwards.lock, onwards.locked = &w, l.lane
			}
			s.walk(onwards, blocked)
		}
		s.spend(l, whole.within(interval{w.ready, w.to}), RunQueue, "", w.node, w.thread)
		next = w.to
	}
	s.compute(l, interval{next, whole.to})
}

// compute is for an interval in which a lane has no wait.
func (s *story) compute(l leg, whole interval) {
	last := burst{interval: interval{to: whole.from}}
	for _, b := range overlapping(l.runs, whole) {
		s.spend(l, whole.within(interval{last.to, b.to}), Computation, "", b.node, b.thread)
		last = b
	}
	s.spend(l, interval{last.to, whole.to}, Computation, "", last.node, last.thread)
}

// spend sets apart what other processes took of an interval.
func (s *story) spend(l leg, i interval, kind Kind, what string, node int32, thread uint32) {
	left := i.length()
	if left == 0 {
		return
	}
	for _, stall := range s.stalls {
		part := i.within(interval{stall.At, stall.At + stall.Span})
		if lost := min(lostIn(stall, i), left); lost > 0 && (stall.Thread == thread || kind == RunQueue && s.runs(stall.Thread, part)) {
			s.blame(l, part, lost, RunQueue, describeStall(stall), node)
			left -= lost
		}
	}
	if kind == RunQueue {
		what = "its turn among the process's threads"
	}
	s.blame(l, i, left, kind, what, node)
}

// runs reports whether a thread had the turn in an interval.
func (s *story) runs(thread uint32, i interval) bool {
	all := overlapping(s.stretches, i)
	return len(all) > 0 && all[0].thread == thread
}

func describeStall(stall recording.Stall) string {
	switch by := stall.By; {
	case by == recording.Task{}:
		return "a CPU that was idle, as when the function's CPU quota is used up"
	case by.Process == 0:
		return fmt.Sprintf("a CPU that %s had", by.Name)
	default:
		return fmt.Sprintf("a CPU that %s (process %d) had", by.Name, by.Process)
	}
}

func (s *story) blame(l leg, i interval, spent time.Duration, kind Kind, what string, node int32) {
	f := Finding{Kind: kind, Activity: Activity{What: what}}
	if kind != RunQueue && (kind != Computation || l.lock != nil) {
		f.Where = s.where(node)
	}
	if l.lane != s.answerer && f.Where != "" {
		f.Lane = l.name
	}
	if l.lock != nil {
		f.What, f.Lane = doing(f), l.name
		f, node = Finding{Kind: Lock, Activity: Activity{Where: s.where(l.lock.node)}, Holder: f.Activity}, l.lock.node
		if l.locked != s.answerer {
			f.Lane = l.locked.name
		}
	}
	s.take(i, spent, f, node)
}

func doing(f Finding) string {
	switch f.Kind {
	case Computation:
		return "computed"
	case RunQueue:
		return "waited for " + f.What
	case Lock:
		return strings.TrimSpace("waited for another lock " + f.What)
	}
	return "was blocked in " + f.What
}

// take adds to the path, the findings and the tree.
func (s *story) take(i interval, spent time.Duration, f Finding, node int32) {
	if spent <= 0 {
		return
	}
	cold := time.Duration(float64(spent) * float64(i.within(interval{s.arrived, s.warm}).length()) / float64(i.length()))
	starting := Finding{Kind: ColdStart, Activity: Activity{What: "the process to start and load its code"}}
	if f.Kind == Queueing && cold > 0 {
		starting.What = "a replica to start"
		f = starting
	}
	if f.Kind != Computation {
		what := f.What
		if f.Holder.What != "" {
			what = "its holder " + f.Holder.What
		}
		name := "[" + strings.TrimSuffix(string(f.Kind)+": "+what, ": ") + "]"
		s.Nodes[s.Child(node, s.Intern(calls.Function{Name: name, Language: calls.Wait}))].Time += spent
	}
	s.findings[starting] += cold
	s.findings[f] += spent - cold
	if cold == spent {
		f = starting
	}
	if n := len(s.path); n > 0 && s.path[n-1].Finding == f && s.path[n-1].to == i.from {
		s.path[n-1].to = i.to
	} else {
		s.path = append(s.path, step{i, f})
	}
}

// withPeer adds to a wait what the function was waiting for outside.
func (s *story) withPeer(what string, i interval) string {
	if s.report == nil || i.length() == 0 {
		return what
	}
	for _, m := range s.report.Timeline {
		if from := s.began + m.At; m.Kind != recording.MomentRelay && 2*i.within(interval{from, from + m.Duration}).length() > i.length() {
			peer, _, _ := strings.Cut(m.Text, "?")
			return what + " for " + peer
		}
	}
	return what
}

// callers yields the functions from a node's outwards.
func (s *story) callers(node int32) iter.Seq[*calls.Function] {
	return func(yield func(*calls.Function) bool) {
		for ; node != 0 && yield(s.At(node)); node = s.Nodes[node].Parent {
		}
	}
}

// where names the user's innermost function and what that has called, or else the innermost that tells something.
func (s *story) where(node int32) string {
	var called, script, named *calls.Function
	for f := range s.callers(node) {
		if f.Own && called != nil && !strings.Contains(called.Name, "Py") { // which only passes the call on
			return label(f) + " > " + called.Name
		} else if f.Own {
			return label(f)
		}
		if f.Language.IsScript() {
			script = cmp.Or(script, f)
		}
		if !strings.Contains(f.Name, "+0x") {
			called = f
		}
		if named == nil || isPlumbing(named) {
			named = called
		}
	}
	if f := cmp.Or(script, named); f != nil {
		return label(f)
	}
	return ""
}

// isPlumbing reports whether a function is one that all of a Go program's waits pass through.
func isPlumbing(f *calls.Function) bool {
	return strings.HasPrefix(f.Name, "runtime.") || strings.HasPrefix(f.Name, "syscall.") || strings.HasPrefix(f.Name, "internal/")
}

func label(f *calls.Function) string {
	if f.Line == 0 {
		return f.Name
	}
	return fmt.Sprintf("%s (%s:%d)", f.Name, path.Base(f.File), f.Line)
}
