//go:build linux && amd64

package debug

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/dapserver"
	"github.com/reprise-faas/reprise/replay/debug/internal/gdbserver"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/debug/internal/session"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

func serveDAP(t Target, in io.Reader, out io.Writer) (err error) {
	defer guard(&err)
	var s *stage
	defer func() {
		if s != nil {
			s.Close()
		}
	}()
	return dapserver.Serve(in, out, func(remark func(string), interrupted func() bool) (_ *session.Session, err error) {
		if t.Options.Remark = remark; s == nil {
			if s, err = t.open(); err != nil {
				return nil, err
			}
		}
		s.Interrupted = interrupted
		opened, err := s.session()
		return opened, suggestGDB(err)
	})
}

func suggestGDB(err error) error {
	if _, ok := errors.AsType[*program.UnsupportedError](err); ok {
		return fmt.Errorf("%w; `reprise debug --gdb` works on any program", err)
	}
	return err
}

func (t Target) withStage(use func(*stage) error) (err error) {
	defer guard(&err)
	s, err := t.open()
	if err != nil {
		return err
	}
	defer s.Close()
	return use(s)
}

func (t Target) withSession(use func(*session.Session) error) error {
	return t.withStage(func(s *stage) error {
		opened, err := s.session()
		if err != nil {
			return suggestGDB(err)
		}
		return use(opened)
	})
}

func serveGDB(t Target, in io.Reader, out io.Writer) error {
	return t.withStage(func(s *stage) error { return gdbserver.Serve(in, out, s.View, s.library) })
}

func sources(t Target) (texts map[string][]byte, err error) {
	t.Options.Remark = nil // which the session that wants them makes too
	err = t.withStage(func(s *stage) error {
		texts = s.Texts
		return nil
	})
	return texts, err
}

func listPrints(t Target, prints []Print, emit func(Printed) error) error {
	return t.withSession(func(s *session.Session) error {
		asked, hit := make([]session.Print, len(prints)), make([]bool, len(prints))
		for i, p := range prints {
			asked[i] = session.Print(p)
		}
		err := s.Print(asked, func(p session.Printed) error {
			if hit[p.Index] = true; p.Err != nil {
				return emit(Printed{Print: Print(p.Print), Error: p.Err.Error()})
			}
			return emit(Printed{Print: Print(p.Print), Value: p.Value.Text})
		})
		for i := 0; i < len(prints) && err == nil; i++ {
			if _, unknown := s.Resolve(prints[i].File); !hit[i] && unknown != nil {
				err = unknown
			} else if !hit[i] {
				t.remark(fmt.Sprintf("%s:%d never ran; `reprise show --lines` lists the lines that did", prints[i].File, prints[i].Line))
			}
		}
		return err
	})
}

func listLines(t Target, limit int) (lines []Line, more bool, err error) {
	err = t.withSession(func(s *session.Session) (err error) {
		var ran []session.Line
		ran, more, err = s.Lines(limit)
		threads, texts := map[uint64]int{}, map[string][]string{}
		for _, l := range ran {
			if threads[l.Thread] == 0 {
				threads[l.Thread] = len(threads) + 1
			}
			if texts[l.Path] == nil {
				text, _ := s.Source(l.Path)
				texts[l.Path] = strings.Split(text, "\n")
			}
			line := Line{Thread: threads[l.Thread], Depth: l.Depth, Function: l.Function, File: l.Path, Line: l.Line}
			line.First, line.Given, line.Changed = l.First, variables(l.Given), variables(l.Changed)
			if l.Line > 0 && l.Line <= len(texts[l.Path]) {
				line.Text = strings.TrimSpace(texts[l.Path][l.Line-1])
			}
			lines = append(lines, line)
		}
		return err
	})
	return lines, more, err
}

func variables(values []program.Value) (all []Variable) {
	for _, v := range values {
		all = append(all, Variable{v.Name, v.Text})
	}
	return all
}

func count(t Target) (total uint64, err error) {
	defer guard(&err)
	add := func(scene *player.Scene, err error) error {
		if errors.Is(err, player.ErrEmptyScene) {
			return nil
		} else if err != nil {
			return err
		}
		defer scene.Close()
		if scene.Ending != nil && scene.Ending.Kind == recording.Gap {
			return fmt.Errorf("log %d cannot be counted to its end: %s", scene.Log, printable.Text(scene.Ending.Text))
		}
		line, err := timeline.New(scene, t.remark)
		if err != nil {
			return err
		}
		instructions, err := line.Count(translate.Hooks{})
		total += instructions
		return err
	}
	if t.Invocation != nil && t.Invocation.Stream == 0 {
		err = add(t.openScene())
		return total, err
	}
	logs, err := t.Recording.Logs()
	if t.Invocation != nil {
		logs = []uint32{t.Invocation.Log}
	}
	for i := 0; i < len(logs) && err == nil; i++ {
		// A scene is the last part before its end, so each part has to be asked for.
		var ends []uint64
		err = t.events(logs[i], func(number uint64, e *recording.Event) {
			if e.Kind == recording.Start && number > 1 || e.Kind == recording.Gap || e.Kind == recording.End {
				ends = append(ends, number-1)
			}
			if e.Kind == recording.Gap {
				t.remark(fmt.Sprintf("log %d has a gap, which is not counted: %s", logs[i], printable.Text(e.Text)))
			}
		})
		for first := uint64(1); len(ends) > 0 && err == nil; first, ends = ends[0]+1, ends[1:] {
			if ends[0] >= first {
				err = add(player.OpenScene(t.Recording, logs[i], first, ends[0], t.Options))
			}
		}
	}
	return total, err
}
