//go:build linux && amd64

package python

import (
	"cmp"
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// A place is an instruction of a code object.
type place struct {
	code  uint64
	index int
}

// A passage is an exception's, through one frame.
type passage struct {
	place
	user bool
	// origin is the deepest of the user's frames that it has left already, if it has left any.
	origin place
}

// Exceptions that are how Python ends a loop, a generator or a task.
var routine = []string{"StopIteration", "StopAsyncIteration", "GeneratorExit", "CancelledError"}

// Raised looks for the last exception that left a frame of the user's, and else for the last that
// came into one. It goes to the deepest of those frames, as the exception was there.
func (p *Program) Raised() (string, error) {
	tap := p.runtime.Symbol("PyTraceBack_Here")
	p.Translator.SetTap(tap, addingTraceback)
	defer p.Translator.SetTap(tap, nil)

	var sought place
	var found *timeline.Position
	_, err := timeline.Search[passage]{Hooks: p.watchExceptions, Visit: func(s timeline.Sighting[passage]) (bool, error) {
		switch none := (place{}); {
		case sought == none && s.What.origin != none:
			sought = s.What.origin
		case sought == s.What.place && s.What.origin == none:
			found = &s.At
			return true, nil
		}
		if found == nil && s.What.user {
			found = &s.At
		}
		return false, nil
	}}.Backwards(p.Timeline, p.Answered())
	if found == nil || err != nil {
		return "", err
	} else if err := p.Cursor.Seek(*found); err != nil {
		return "", err
	}
	return p.describeException()
}

// pending returns the exception that is being raised. In 3.11 its value need not be an instance yet.
func (r reader) pending(state uint64) (kind, value, traceback uint64) {
	value = r.Uint64(state + r.threadException)
	if r.minor == 11 {
		return value, r.Uint64(state + r.threadException + 8), r.Uint64(state + r.threadException + 16)
	}
	return r.Uint64(value + objectType), value, r.Uint64(value + exceptionTraceback)
}

func (p *Program) watchExceptions(c *timeline.Cursor, see func(timeline.Position, passage)) translate.Hooks {
	// Each passage adds one entry to a traceback, so the rest of that is known from the passage before.
	var known struct {
		traceback, value uint64
		origin           place
	}
	return translate.Hooks{Stop: func(_ uint64, tap *translate.Tap) (bool, error) {
		if tap != addingTraceback {
			return false, nil
		}
		state, err := p.threadState(c, c.Thread())
		r := p.reader(c.Memory())
		kind, value, head := r.pending(state)
		frame := p.topFrame(r.Memory, state)
		here := passage{place: place{code: r.Uint64(frame + p.frameCode)}}
		code := r.code(here.code)
		if code == nil || slices.Contains(routine, r.nameOfType(kind)) {
			return false, err
		}
		here.user, here.index = code.user, p.indexOf(here.code, r.Uint64(frame+frameInstruction))
		for traceback, i := head, 0; traceback != 0 && i < 16*program.MaxDepth; traceback, i = r.Uint64(traceback+tracebackNext), i+1 {
			if i == 1 && traceback == known.traceback && value == known.value {
				here.origin = cmp.Or(known.origin, here.origin)
				break
			}
			addr := r.Uint64(r.Uint64(r.Uint64(traceback+tracebackFrame)+frameObjectFrame) + p.frameCode)
			if left := r.code(addr); left != nil && left.user {
				here.origin = place{addr, int(int32(r.Uint32(traceback+tracebackOffset))) / 2}
			}
		}
		known.traceback, known.value, known.origin = head, value, here.origin
		if here.user || here.origin.code != 0 {
			see(c.At(), here)
		}
		return false, err
	}}
}

func (p *Program) describeException() (string, error) {
	state, err := p.threadState(p.Cursor, p.Cursor.Thread())
	if err != nil {
		return "", err
	}
	if e, err := p.enter(p.Cursor.Thread()); err == nil {
		if text := e.takeException(); e.err == nil {
			return text, nil
		}
	}
	r := p.reader(p.Cursor.Memory())
	kind, value, _ := r.pending(state)
	return r.nameOfType(kind) + ": " + r.repr(value, 0), nil
}
