//go:build linux && amd64

package transcribe

import (
	"bytes"
	"slices"

	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// generators is what a window knows of the process's. Calls that overlap draw from the same ones, so they are
// sampled whenever the process turns to the window's call, or away from it.
type generators struct {
	sampled map[string][]byte
	event   uint64            // before which they were
	working bool              // for this call, since then
	left    map[string][]byte // as the call's own draws have left them
}

// watchGenerators is called before a thread runs. A process that starts seeds its own, from what it is given.
func (l *listener) watchGenerators(w *window) {
	if w.turn == 0 || !w.begun {
		return
	}
	turn, _ := l.tap.Owner(l.event.Thread)
	working := w.owns(&l.tap, turn)
	if w.generators.sampled == nil {
		l.sampleNew(w)
	} else if working != w.generators.working {
		l.sample(w)
	}
	w.generators.working = working
}

// sampleNew keeps the first state of each generator, even if only the changed code will draw from it.
func (l *listener) sampleNew(w *window) {
	g := &w.generators
	if w.turn == 0 {
		return
	} else if g.sampled == nil {
		g.sampled, g.left, g.event = map[string][]byte{}, map[string][]byte{}, l.number
	}
	for name, state := range l.process.Generators() {
		if g.sampled[name] == nil {
			g.sampled[name], w.Seeds = state, append(w.Seeds, script.Seed{Name: name, State: state})
		}
	}
}

// sample adds a seed for each generator that the call has just drawn from, unless it went on from where it had left off.
func (l *listener) sample(w *window) {
	g := &w.generators
	if !w.Overlaps || g.sampled == nil || l.process == nil {
		return
	}
	for name, state := range l.process.Generators() {
		before, left := g.sampled[name], g.left[name]
		if before == nil {
			continue
		}
		if g.sampled[name] = state; !g.working || bytes.Equal(before, state) {
			continue
		}
		if g.left[name] = state; left == nil {
			w.Seeds[slices.IndexFunc(w.Seeds, func(s script.Seed) bool { return s.Name == name })].State = before
		} else if !bytes.Equal(left, before) {
			w.Seeds = append(w.Seeds, script.Seed{Event: g.event, Name: name, State: before})
		}
	}
	g.event = l.number
}
