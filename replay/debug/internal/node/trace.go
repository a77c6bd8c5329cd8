//go:build linux && amd64

package node

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/diversion"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

const (
	// forkSpacing is how long a run takes from one of a trace's forks to the next, until they are too many.
	forkSpacing = 60 * time.Millisecond
	maxForks    = 24
	maxEntries  = 1 << 20
	// Code with breakpoints is only interpreted, and may take this many times as long as it did.
	slowdown = 100
	// A run that has no recorded output left to make gets this long.
	afterwards = time.Second
	// hitTime is more than a hit takes, and maxSlow is how many functions may be blamed for the rest.
	hitTime, maxSlow = time.Millisecond, 4
)

// A trace is all that a run has shown.
type trace struct {
	entries []entry
	forks   []*run
	marks   []mark
	folded  map[place]bool
	crowded bool // some of the user's lines have no breakpoint
}

// An entry is a hit, or an exception.
type entry struct {
	program.Hit
	thrown *thrown
}

type thrown struct {
	stack              string // with its name and message, if it is an Error
	belowUser, rejects bool
}

// A mark says how many entries there were when an event was answered from.
type mark struct{ event, count int }

// countAt returns how many came before an event.
func (t *trace) countAt(event int) int {
	if i := sort.Search(len(t.marks), func(i int) bool { return t.marks[i].event >= event }); i < len(t.marks) {
		return min(t.marks[i].count, len(t.entries))
	}
	return len(t.entries)
}

// countBefore returns how many had come by the answer before an event.
func (t *trace) countBefore(event int) int {
	if i := sort.Search(len(t.marks), func(i int) bool { return t.marks[i].event >= event }); i > 0 {
		return t.marks[i-1].count
	}
	return 0
}

func (t *trace) close() {
	for _, r := range t.forks {
		r.close()
	}
}

// patience is how long a run may take to its next pause.
func (r *run) patience() time.Duration {
	if r.Missed() == "" {
		return afterwards
	}
	return commandTime + slowdown*(r.Events[len(r.Events)-1].Time-r.Events[0].Time)
}

// budget is how long a first trace may take, apart from its hits, before a function is blamed.
func (r *run) budget() time.Duration {
	budget := 2 * time.Second
	for i := range r.Events {
		budget += 2 * r.Took(i)
	}
	return budget
}

var errTooSlow = errors.New("a function is too slow with breakpoints")

// blame makes the last line slow, of a call that has none yet. It reports whether there is one.
func (t *trace) blame(r *run) bool {
	blamed := map[uint64]bool{}
	for _, e := range t.entries {
		blamed[e.Frame] = blamed[e.Frame] || r.slow[place{e.Path, e.Line}]
	}
	for _, e := range slices.Backward(t.entries) {
		if e.User && !blamed[e.Frame] {
			r.slow[place{e.Path, e.Line}] = true
			r.say("the function at %s:%d computes too long to be stepped through, so its lines are passed over from there on; "+
				"a breakpoint still stops, but may take minutes", path.Base(e.Path), e.Line)
			return true
		}
	}
	return false
}

// retrace replaces the trace, and stays at the present position.
func (p *Program) retrace() error {
	t := &trace{folded: map[place]bool{}}
	r, err := p.start(t)
	if err != nil {
		return fmt.Errorf("V8's inspector cannot be started in the replay: %w", err)
	}
	defer r.close()
	if err := t.follow(r); err != nil {
		if t.close(); errors.Is(err, errTooSlow) {
			return p.retrace()
		}
		return err
	}
	if p.leave(); p.trace != nil {
		p.trace.close()
	}
	p.trace = t
	return p.Go(p.Here())
}

func (t *trace) follow(r *run) error {
	r.seen = func(e entry) { t.entries = append(t.entries, e) }
	departed := -1 // how many entries there were then
	r.answered = func() {
		if t.marks = append(t.marks, mark{r.Event, int(r.word(sharedCount))}); r.Departure != "" && departed < 0 {
			departed = int(r.word(sharedCount))
		}
	}
	var forked time.Time
	due, hurries := time.Now().Add(r.budget()), r.Program.trace == nil && len(r.slow) < maxSlow
	var err error
	for spacing, folded := forkSpacing, 0; err == nil && len(t.entries) < maxEntries; {
		if time.Since(forked) > spacing && (len(t.forks) == 0 || r.isPaused()) {
			if len(t.forks) >= maxForks {
				spacing *= 2
			}
			if err := t.addFork(r); err != nil {
				return err
			}
			forked = time.Now()
		}
		// After a line has been folded, the next hit may be far off. A step back to it should find a fork there.
		if len(t.folded) > folded {
			folded = len(t.folded)
			r.setWord(sharedStopAt, int32(r.count+1))
		}
		limit := r.patience()
		if hurries {
			limit = min(limit, time.Until(due)+hitTime*time.Duration(len(t.entries)))
		}
		if _, err = r.advance(limit); hurries && errors.Is(err, diversion.ErrTooLong) && r.Missed() != "" {
			if t.blame(r) {
				return errTooSlow
			}
			hurries, err = false, nil
		}
	}
	if errors.Is(err, timeline.ErrInterrupted) {
		return err
	} else if departed < 0 {
		departed = len(t.entries)
	}
	t.report(r, err, departed)
	return nil
}

func (t *trace) addFork(r *run) error {
	if len(t.forks) >= maxForks || r.Room() < 0.5 {
		t.thinOut()
	}
	fork, err := r.copy()
	if err == nil {
		t.forks = slices.Insert(t.forks, t.forksBefore(r.count+1), fork)
	}
	return err
}

func (t *trace) forksBefore(count int) int {
	return sort.Search(len(t.forks), func(i int) bool { return t.forks[i].count >= count })
}

// thinOut ends every other fork.
func (t *trace) thinOut() {
	var kept []*run
	for i, fork := range t.forks {
		if i%2 == 0 {
			kept = append(kept, fork)
		} else {
			fork.close()
		}
	}
	t.forks = kept
}

// report tells the user in what ways the trace is less than what was recorded.
func (t *trace) report(r *run, ending error, departed int) {
	how := cmp.Or(r.Departure, r.Missed())
	switch {
	case ending == nil:
		r.say("only the first %d lines that ran can be shown", maxEntries)
		how = r.Departure
	case r.Departure == "" && how != "" && !errors.Is(ending, diversion.ErrIdle):
		how += ", since " + ending.Error()
	}
	if how != "" {
		where := "before any of your lines"
		for _, e := range t.entries[:min(departed, len(t.entries))] {
			if e.User {
				where = fmt.Sprintf("by %s:%d", path.Base(e.Path), e.Line)
			}
		}
		r.say("under the inspector, the program departs from the recording %s: %s. What is shown may not be what happened; "+
			"`reprise debug --gdb` is exact", where, how)
	}
	var lines []string
	for _, at := range slices.SortedFunc(maps.Keys(t.folded), func(a, b place) int { return cmp.Or(cmp.Compare(a.path, b.path), a.line-b.line) }) {
		lines = append(lines, fmt.Sprintf("%s:%d", path.Base(at.path), at.line))
	}
	if len(lines) > 0 && r.Program.trace == nil && len(r.slow) == 0 {
		r.say("steps pass over all but the first %d runs of %s; a breakpoint or a print there gets them all", hot, strings.Join(lines[:min(len(lines), 12)], ", "))
	}
}

func (p *Program) leave() {
	if p.closeCopies(); p.view != nil {
		p.view.close()
	}
	p.view = nil
}

func (p *Program) closeCopies() {
	for _, a := range p.copies {
		a.diversion.Close()
	}
	p.copies = nil
}

// Go is as for a program.Program.
func (p *Program) Go(h program.Hit) (err error) {
	t := p.trace
	i, found := slices.BinarySearchFunc(t.entries, h.At, func(e entry, at timeline.Position) int { return e.At.Compare(at) })
	if p.at = h.At; !found {
		p.leave()
		return nil
	}
	count := i + 1
	fork := t.forks[t.forksBefore(count+1)-1]
	if p.closeCopies(); p.view == nil || p.view.count > count || p.view.count < fork.count {
		p.leave()
		if p.view, err = fork.copy(); err != nil {
			p.view = nil
			return err
		}
	}
	// A step back often follows, so a long way leaves forks near its end.
	began := time.Now()
	for _, short := range []int{16, 4, 2, 1, 0} {
		p.view.setWord(sharedStopAt, int32(max(count-short, 0)))
		for err == nil && p.view.count < count-short {
			_, err = p.view.advance(commandTime + p.view.patience())
		}
		if err == nil && time.Since(began) > forkSpacing {
			err, began = t.addFork(p.view), time.Now()
		}
	}
	if err == nil && p.view.position != h.At {
		err = errors.New("it has taken another way")
	}
	if err != nil {
		p.leave()
		return fmt.Errorf("the program does not get back to that line under the inspector: %w", err)
	}
	return nil
}
