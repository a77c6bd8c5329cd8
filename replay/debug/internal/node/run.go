//go:build linux && amd64

package node

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

const (
	// hot is how many of a line's passes are kept.
	hot = 200
	// maxThrown is how many exceptions are looked at, since each costs a pause.
	maxThrown = 2000
)

// A run is the program under the inspector, at some point. All runs of one trace do the same.
type run struct {
	*Program
	*agent
	trace *trace

	byID        map[string]*script
	breakpoints []breakpoint // by the number in their condition
	unasked     int          // of those
	count       int          // of the hits and exceptions so far
	thrown      int
	position    timeline.Position // of the latest
	// seen gets each, if the run is the one that makes the trace.
	seen func(entry)
}

type breakpoint struct {
	place
	location
	id     string // "" once it has been removed
	limit  int
	own    bool // it would still be there without being pinned
	passes int
}

func (r *run) copy() (*run, error) {
	c := *r
	c.byID, c.breakpoints, c.seen = maps.Clone(r.byID), slices.Clone(r.breakpoints), nil
	var err error
	c.agent, err = r.agent.copy()
	return &c, err
}

func (r *run) close() { r.diversion.Close() }

// start returns a run that has its breakpoints, and has not begun.
func (p *Program) start(t *trace) (*run, error) {
	a, err := p.origin.copy()
	if err != nil {
		return nil, err
	}
	r := &run{Program: p, agent: a, trace: t, byID: map[string]*script{}}
	err = a.inject(p.v8, func() error {
		if err := a.ask("Debugger.enable", nil, nil); err != nil {
			return err
		} else if err := r.arm(); err != nil {
			return err
		}
		return a.ask("Debugger.setPauseOnExceptions", map[string]any{"state": "all"}, nil)
	})
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// isPaused reports whether the agent waits for a command.
func (r *run) isPaused() bool {
	return !r.diversion.Current().IsRunning() && r.diversion.Current().Arg(0) == channel
}

// advance runs to the next pause, which may be at any hit or exception. It reports whether there is one.
func (r *run) advance(limit time.Duration) (paused bool, err error) {
	if r.isPaused() {
		if err := r.send("resume", nil); err != nil {
			return false, err
		}
	}
	m, err := r.receive(limit)
	if err != nil {
		return false, errors.Join(err, r.collect(false))
	} else if err := r.collect(true); err != nil {
		return false, err
	}
	switch m.Event {
	case "script":
		return false, r.arm()
	case "exception", "promiseRejection":
		return true, r.noteException(m)
	}
	return true, nil
}

// collect reads the new hits. During a pause, it folds a line that has reached its limit.
func (r *run) collect(paused bool) error {
	for count := min(int(r.word(sharedCount)), r.count+batch); r.count < count; {
		r.count++
		slot := hits + r.count%batch*hitSize
		site, task, call := int(r.word(slot)), uint64(r.word(slot+1)), uint64(r.word(slot+2))
		if site < 0 || site >= len(r.breakpoints) {
			return errors.New("the program has interfered with its inspector")
		}
		b := &r.breakpoints[site]
		b.passes++
		r.record(b.own, entry{Hit: program.Hit{
			Thread: task, Frame: program.Key(task, call), Path: b.path, Line: b.line, User: b.own || r.isUser(b.path), Earlier: task >= earlierTasks,
		}})
		if b.passes == b.limit && paused {
			if err := r.fold(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// fold removes a line's breakpoint. For a slow line it removes all of its function's, so that V8 may compile it.
func (r *run) fold(b *breakpoint) error {
	within := struct{ Locations []location }{[]location{b.location}}
	if r.slow[b.place] {
		var stack pausedStack
		if err := r.ask("stack", nil, &stack); err != nil || len(stack.CallFrames) == 0 {
			return err
		}
		start := stack.CallFrames[0].FunctionLocation
		if err := r.ask("Debugger.getPossibleBreakpoints", map[string]any{"start": start, "restrictToFunction": true}, &within); err != nil {
			return err
		}
	}
	for i := range r.breakpoints {
		b := &r.breakpoints[i]
		if b.id == "" || !slices.Contains(within.Locations, b.location) {
			continue
		} else if b.own = false; r.pinned[b.place] {
			continue
		} else if err := r.ask("Debugger.removeBreakpoint", map[string]any{"breakpointId": b.id}, nil); err != nil {
			return err
		}
		b.id, r.trace.folded[b.place] = "", true
	}
	return nil
}

// record gives an entry its position. Those that every trace has are counted apart from those that are only
// there for being pinned, so that a position means the same in each.
func (r *run) record(always bool, e entry) {
	if r.position.Steps++; always {
		r.position = timeline.Position{Event: r.position.Event + 1}
	}
	if e.At = r.position; r.seen != nil {
		r.seen(e)
	}
}

func (r *run) noteException(m message) error {
	r.count++
	r.setWord(sharedCount, int32(r.count))
	e := entry{Hit: program.Hit{Thread: uint64(m.Task)}, thrown: &thrown{}}
	if r.seen != nil {
		var stack pausedStack
		if err := r.ask("stack", nil, &stack); err != nil {
			return err
		}
		e.thrown.stack, e.thrown.rejects = stack.Data.format(), m.Event == "promiseRejection"
		e.thrown.belowUser = slices.ContainsFunc(stack.CallFrames, func(f callFrame) bool { return r.isUser(r.placeOf(f.Location).path) })
		if stack.Data.Subtype == "error" {
			e.thrown.stack = stack.Data.Description
		}
	}
	r.record(true, e)
	if r.thrown++; r.thrown == maxThrown {
		r.say("more than %d exceptions were thrown; later ones are not looked at", maxThrown)
		return r.ask("Debugger.setPauseOnExceptions", map[string]any{"state": "none"}, nil)
	}
	return nil
}

func (r *run) placeOf(l location) place {
	s, ok := r.byID[l.ScriptID]
	if !ok {
		return place{"<anonymous>", l.LineNumber + 1}
	}
	at, _ := s.placeOf(l)
	return at
}
