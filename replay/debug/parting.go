//go:build linux && amd64

package debug

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/debug/internal/session"
)

// A walk is the path of one of the two.
type walk struct {
	*session.Session
	hits  []program.Hit
	more  bool
	texts map[string][]string // by path
}

func part(a, b Target) (p *Parting, err error) {
	err = a.withWalk(func(a *walk) error {
		return b.withWalk(func(b *walk) (err error) {
			if p, err = a.part(b); err == nil {
				p.FailureA, p.FailureB = a.failure(), b.failure()
			}
			return err
		})
	})
	return p, err
}

func (t Target) withWalk(use func(*walk) error) error {
	return t.withSession(func(s *session.Session) (err error) {
		w := &walk{Session: s, texts: map[string][]string{}}
		if w.hits, w.more, err = s.Path(MaxPath); err != nil {
			return err
		}
		return use(w)
	})
}

func (w *walk) source(file string) []string {
	if w.texts[file] == nil {
		text, _ := w.Source(file)
		w.texts[file] = strings.Split(text, "\n")
	}
	return w.texts[file]
}

func (w *walk) text(h program.Hit) string {
	if lines := w.source(h.Path); h.Line > 0 && h.Line <= len(lines) {
		return strings.TrimSpace(lines[h.Line-1])
	}
	return ""
}

// matcher returns a test of whether two hits are of one line. Where a file has changed between the two, a line
// is known by its text.
func (w *walk) matcher(other *walk) func(a, b program.Hit) bool {
	unchanged := map[[2]string]bool{}
	return func(a, b program.Hit) bool {
		files := [2]string{a.Path, b.Path}
		if _, known := unchanged[files]; !known {
			unchanged[files] = slices.Equal(w.source(a.Path), other.source(b.Path))
		}
		if unchanged[files] || w.text(a) == "" || other.text(b) == "" {
			return path.Base(a.Path) == path.Base(b.Path) && a.Line == b.Line
		}
		return w.text(a) == other.text(b)
	}
}

// strands returns each thread's hits, in the order in which the threads began.
func (w *walk) strands() (all [][]program.Hit) {
	index := map[uint64]int{}
	for _, h := range w.hits {
		if _, known := index[h.Thread]; !known {
			index[h.Thread], all = len(all), append(all, nil)
		}
		all[index[h.Thread]] = append(all[index[h.Thread]], h)
	}
	return all
}

// A fork is two sequences of hits, and how many they begin with alike.
type fork struct {
	a, b   []program.Hit
	shared int
}

func newFork(a, b []program.Hit, alike func(a, b program.Hit) bool) fork {
	f := fork{a: a, b: b}
	for f.shared < min(len(a), len(b)) && alike(a[f.shared], b[f.shared]) {
		f.shared++
	}
	return f
}

// parts reports whether the two differ. One that was cut short has not ended.
func (f fork) parts(aCut, bCut bool) bool {
	aGoesOn, bGoesOn := f.shared < len(f.a), f.shared < len(f.b)
	return aGoesOn && bGoesOn || aGoesOn && !bCut || bGoesOn && !aCut
}

// firstFork compares thread by thread, since the same threads may take their turns in another order. It pairs
// those that begin with the same line. If one is left over, the whole paths tell where that begins.
func (w *walk) firstFork(other *walk) (first fork, parts bool) {
	alike := w.matcher(other)
	whole := newFork(w.hits, other.hits, alike)
	if !whole.parts(w.more, other.more) {
		return whole, false
	}
	theirs, unpaired := other.strands(), false
	for _, strand := range w.strands() {
		i := slices.IndexFunc(theirs, func(s []program.Hit) bool { return alike(strand[0], s[0]) })
		if unpaired = unpaired || i < 0; i < 0 {
			continue
		}
		f := newFork(strand, theirs[i], alike)
		if theirs = slices.Delete(theirs, i, i+1); f.parts(w.more, other.more) && (!parts || f.a[f.shared-1].At.Before(first.a[first.shared-1].At)) {
			first, parts = f, true
		}
	}
	switch {
	case parts:
		return first, true
	case unpaired && !other.more, len(theirs) > 0 && !w.more:
		return whole, true
	}
	return fork{w.hits[len(w.hits)-1:], other.hits[len(other.hits)-1:], 1}, false
}

func (w *walk) part(other *walk) (p *Parting, err error) {
	f, parts := w.firstFork(other)
	p = &Parting{Parts: parts, Lines: min(len(w.hits), len(other.hits)), Cut: !parts && (w.more || other.more)}
	if parts {
		p.Lines, p.NextA, p.NextB = 0, w.place(f.a, f.shared), other.place(f.b, f.shared)
	}
	if f.shared == 0 || p.Cut {
		return p, nil
	}
	last := f.a[f.shared-1]
	if p.Last = w.place(f.a, f.shared-1); parts {
		p.Lines = slices.Index(w.hits, last) + 1
	}
	function, mine, err := w.Locals(last)
	if err != nil {
		return nil, err
	}
	_, theirs, err := other.Locals(f.b[f.shared-1])
	p.Function, p.Values = function, contrast(mine, theirs, p.Last.Text)
	return p, err
}

// failure returns nil if there is none, or it cannot be found. The paths are worth having without it.
func (w *walk) failure() *Failure {
	if inv := w.Subject.Invocation; inv == nil || !inv.Outcome.Failed() {
		return nil
	}
	stop, err := w.Open()
	if err != nil {
		return nil
	}
	frame, err := w.Frame()
	if err != nil || !frame.User {
		return nil
	}
	return &Failure{*w.place([]program.Hit{{Path: frame.Path, Line: frame.Line}}, 0), stop.Text}
}

func (w *walk) place(hits []program.Hit, i int) *Place {
	if i == len(hits) {
		return nil
	}
	return &Place{hits[i].Path, hits[i].Line, w.text(hits[i])}
}

var (
	word    = regexp.MustCompile(`[\pL\pN_$]+`)
	address = regexp.MustCompile(`0x[0-9a-f]{6,}`)
)

// contrast returns the variables that differ, other than in where they lie: those that a line names, if any does.
func contrast(mine, theirs []program.Value, line string) []Contrast {
	var named, others []Contrast
	for _, a := range mine {
		i := slices.IndexFunc(theirs, func(b program.Value) bool { return b.Name == a.Name })
		if i < 0 || a.Text == program.Unavailable || theirs[i].Text == program.Unavailable {
			continue
		}
		c := Contrast{a.Name, a.Text, theirs[i].Text}
		if c.A == c.B || !strings.ContainsAny(c.A[:min(len(c.A), 1)], `"'`) && address.ReplaceAllString(c.A, "") == address.ReplaceAllString(c.B, "") {
			continue
		} else if slices.Contains(word.FindAllString(line, -1), a.Name) {
			named = append(named, c)
		} else {
			others = append(others, c)
		}
	}
	if len(named) > 0 {
		return named
	}
	return others
}
