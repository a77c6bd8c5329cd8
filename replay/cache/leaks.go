//go:build linux && amd64

package cache

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/stage"
	"github.com/reprise-faas/reprise/replay/internal/taint"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// maxLeaks bounds the distinct instructions and callers that are told apart.
const maxLeaks = 1 << 16

// A leakFinder names the places that a tracker flags.
type leakFinder struct {
	space *image.Space
	texts map[string][]byte
	known map[uint64]located
	leaks map[Leak]uint64 // their counts
}

type located struct {
	Place
	own bool
}

func findLeaks(ctx context.Context, t Target, secrets []secret) (*Secrecy, error) {
	st, err := stage.Open(ctx, t)
	if err != nil {
		return nil, err
	}
	defer st.Close()
	f := &leakFinder{known: map[uint64]located{}, leaks: map[Leak]uint64{}}
	// Only at the end is it known what will have been loaded.
	end, err := st.CursorAt(st.End())
	if err != nil {
		return nil, err
	}
	f.space = st.Library.Space(end.Guest())
	f.texts, _ = end.Guest().Texts() // without them, the program's own file is the user's code
	s, err := st.Sweep()
	if err != nil {
		return nil, err
	}
	tracker := &taint.Tracker{Leaked: f.note}
	m, err := newMarker(st, s, f.space.Modules(), tracker, secrets)
	if err != nil {
		return nil, err
	}
	s.Progress = stage.Progress(st.Options.Remark, "following the secret")
	tracker.Choose(s.Thread())
	err = s.Run(len(st.Events), tracker.Hooks(), func(i int) error {
		e := &st.Events[i]
		tracker.Follow(e)
		tracker.Choose(s.Thread())
		if e.Kind == recording.Call || e.Kind == recording.Return {
			m.markInput(e, timeline.NewMemory(s.Guest()))
		}
		return nil
	})
	if err == nil && tracker.Reads == 0 {
		err = errors.New("the secret is never read here, so nothing can be said of it. " +
			"If only a key that was made from it earlier is, name that variable, as in --secret symbol:round_keys")
	}
	return f.secrecy(tracker.Reads), err
}

func (f *leakFinder) locate(pc uint64) located {
	l, known := f.known[pc]
	if !known {
		l.Place = placeOf(f.space, pc)
		_, l.own = f.texts[path.Clean(l.File)]
		if m := f.space.ModuleAt(pc); m != nil && !m.IsGo() && !l.own {
			l.own = m == f.space.Modules()[0] && !f.hasCompiledSources()
		}
		l.own = l.own && !strings.HasSuffix(l.File, "/reprise-template/main.go")
		f.known[pc] = l
	}
	return l
}

func (f *leakFinder) hasCompiledSources() bool {
	for name := range f.texts {
		if slices.Contains([]string{".c", ".cc", ".cpp", ".cxx", ".rs"}, path.Ext(name)) {
			return true
		}
	}
	return false
}

func (f *leakFinder) note(kind taint.Kind, pc uint64, callers []taint.Call) {
	at := f.locate(pc)
	leak := Leak{Kind: string(kind), Place: at.Place, Own: at.own}
	for i := len(callers) - 1; i >= 0 && !leak.Own; i-- {
		// To find a variable is to compare names, in pieces that reach into the values.
		if strings.HasSuffix(at.Function, "getenv") || at.Function == "syscall.copyenv" {
			return
		} else if at = f.locate(callers[i].PC); at.own {
			leak.Own, leak.Caller = true, at.Place
		}
	}
	if _, known := f.leaks[leak]; known || len(f.leaks) < maxLeaks {
		f.leaks[leak]++
	}
}

func (f *leakFinder) secrecy(reads uint64) *Secrecy {
	s := &Secrecy{Reads: reads, Leaks: []Leak{}}
	for leak := range maps.Keys(f.leaks) {
		leak.Count = f.leaks[leak]
		s.Leaks = append(s.Leaks, leak)
	}
	// The user's own lines come first, and then what those have called.
	rank := func(l Leak) int { return 2*l.group() + min(len(l.Caller.Function), 1) }
	slices.SortFunc(s.Leaks, func(a, b Leak) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Count, a.Count), cmp.Compare(a.String(), b.String()))
	})
	return s
}
