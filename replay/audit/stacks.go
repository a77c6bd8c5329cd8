package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/debug"
)

// Each stack takes a replay of its process, and for Node.js another under the inspector.
const (
	maxStackEpisodes = 12
	maxStackLogs     = 16  // of one episode
	maxStackActs     = 300 // likewise
)

// findStacks begins with the subject.
func (w *writer) findStacks(episodes []*conduct.Episode) {
	chosen := slices.Concat(
		slices.DeleteFunc(slices.Clone(episodes), func(e *conduct.Episode) bool { return !w.detailed(e) }),
		slices.DeleteFunc(slices.Clone(episodes), w.detailed))
	// Outside a call it would take a replay of all of a server's life.
	chosen = slices.DeleteFunc(chosen, func(e *conduct.Episode) bool {
		f := w.files[e.Source]
		return f == nil || len(w.told[e]) == 0 || e.Call != nil && e.Call.Missing != "" ||
			e.Call == nil && (!w.detailed(e) || slices.ContainsFunc(f.Episodes, func(e *conduct.Episode) bool { return e.Call != nil }))
	})
	for i, e := range chosen {
		if i == maxStackEpisodes {
			w.doubts[fmt.Sprintf("only %d calls have stacks; audit any other by its id", i)]++
			break
		}
		err := w.replaying(w.files[e.Source], func(r *recording.Recording, o replay.Options) error {
			return w.findStacksOf(e, debug.Target{Recording: r, Invocation: e.Call, Options: o})
		})
		if err != nil {
			gist, _, _ := strings.Cut(err.Error(), "\n")
			w.doubts["a call has no stacks, as its replay failed: "+gist]++
		}
	}
}

// findStacksOf goes from the last log to the first, so that what a child has no stack for is asked of its parent.
func (w *writer) findStacksOf(e *conduct.Episode, t debug.Target) (failure error) {
	asked := map[uint32]map[uint64][]*conduct.Act{}
	ask := func(at conduct.Spawn, acts ...*conduct.Act) {
		if asked[at.Log] == nil {
			asked[at.Log] = map[uint64][]*conduct.Act{}
		}
		asked[at.Log][at.Event] = append(asked[at.Log][at.Event], acts...)
	}
	acts := slices.DeleteFunc(slices.Clone(w.told[e]), func(a *conduct.Act) bool { return a.Log == 0 })
	if len(acts) > maxStackActs { // as when a runtime starts
		acts = slices.DeleteFunc(acts, func(a *conduct.Act) bool { return a.Kind == conduct.Load })
	}
	for _, a := range acts[:min(len(acts), maxStackActs)] {
		ask(conduct.Spawn{Log: a.Log, Event: a.Event}, a)
	}
	for replays := 0; len(asked) > 0 && w.ctx.Err() == nil; replays++ {
		t.Log = slices.Max(slices.Collect(maps.Keys(asked)))
		events, isOwn := asked[t.Log], t.Log == e.Log
		delete(asked, t.Log)
		var found map[uint64][]debug.Frame
		if isOwn {
			found, failure = debug.Stacks(t, slices.Collect(maps.Keys(events)))
		} else if replays < maxStackLogs {
			found, _ = debug.Stacks(t, slices.Collect(maps.Keys(events))) // its parent's will do
		}
		spawn, isChild := w.files[e.Source].Spawns[t.Log]
		for event, acts := range events {
			for _, a := range acts {
				w.stacks[a] = found[event]
			}
			if len(found[event]) == 0 && isChild && !isOwn && spawn.Log < t.Log {
				ask(spawn, acts...)
			}
		}
	}
	return failure
}
