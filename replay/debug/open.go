//go:build linux && amd64

package debug

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"runtime/debug"
	"slices"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/golang"
	"github.com/reprise-faas/reprise/replay/debug/internal/node"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/debug/internal/python"
	"github.com/reprise-faas/reprise/replay/debug/internal/session"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

// A stage is a target that is ready to be moved through. Closing its scene ends all of its guests.
type stage struct {
	program.View
	library *image.Library
}

func (t Target) remark(text string) {
	if t.Options.Remark != nil {
		t.Options.Remark(text)
	}
}

func (t Target) openScene() (*player.Scene, error) {
	inv := t.Invocation
	switch {
	case inv != nil && inv.Missing != "":
		return nil, &player.IncompleteError{Missing: []string{printable.Text(inv.Missing)}}
	case inv != nil && (t.Log == 0 || t.Log == inv.Log):
		return player.OpenScene(t.Recording, inv.Log, max(inv.Request.First, 1), inv.LastEvent, t.Options)
	}
	log, err := t.chooseLog()
	if err != nil {
		return nil, err
	}
	return player.OpenScene(t.Recording, log, 1, 0, t.Options)
}

// chooseLog passes over a shell or a launcher that only handed on the status of its child.
func (t Target) chooseLog() (uint32, error) {
	logs, err := t.Recording.Logs()
	if err != nil || len(logs) == 0 || t.Log != 0 && !slices.Contains(logs, t.Log) {
		return 0, cmp.Or(err, fmt.Errorf("the recording has no log %d; `reprise show` gives each event's log before the colon", t.Log))
	} else if t.Log != 0 || len(logs) == 1 {
		return cmp.Or(t.Log, logs[0]), nil
	}
	chosen, status := logs[0], int64(0)
	for i, log := range logs {
		own, name := t.ending(log)
		if i == 0 && (own == 0 || !isLauncher(name)) {
			break
		} else if i == 0 || own == status {
			chosen, status = log, own
		}
	}
	t.remark(fmt.Sprintf("the recording has %d processes, and this is that of log %d; --log chooses another", len(logs), chosen))
	return chosen, nil
}

func isLauncher(name string) bool {
	return slices.Contains([]string{"sh", "dash", "bash", "busybox", "timeout", "tini", "time"}, path.Base(name))
}

// ending returns a process's status as a shell gives it, and its last program.
func (t Target) ending(id uint32) (status int64, name string) {
	_ = t.events(id, func(_ uint64, e *recording.Event) { // a log that cannot be read has no status
		if e.Kind == recording.Start {
			name = e.Text
		} else if status = 0; e.Kind == recording.End && e.Number == recording.Killed {
			status = 128 + e.Result
		} else if e.Kind == recording.End {
			status = e.Result
		}
	})
	return status, name
}

func (t Target) events(id uint32, visit func(number uint64, e *recording.Event)) error {
	log, err := t.Recording.OpenLog(id)
	if err != nil {
		return err
	}
	defer log.Close()
	for {
		e, err := log.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		visit(log.Number(), e)
	}
}

// open runs natively to the end, which leaves checkpoints and tells what will have been loaded by then.
func (t Target) open() (_ *stage, err error) {
	scene, err := t.openScene()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			scene.Close()
		}
	}()
	subject := &program.Subject{Invocation: t.Invocation, Started: t.Recording.Manifest.Started, Remark: t.remark}
	if t.Invocation != nil && scene.Log != t.Invocation.Log {
		subject.Invocation = nil
	}
	if end := scene.Ending; end != nil && end.Kind == recording.Gap {
		t.remark("the rest cannot be debugged: " + printable.Text(end.Text))
	}
	if inv, end := subject.Invocation, scene.Ending; end != nil && end.Kind == recording.End && end.Number == recording.Killed {
		scene.Overrun(end.Time)
	} else if end == nil && inv != nil && (inv.Outcome == recording.OutcomeKilled || inv.Outcome == recording.OutcomeTimeout && inv.Status == 0) {
		scene.Overrun(inv.Started.Add(inv.Duration).Sub(subject.Started))
	}
	s := &stage{View: program.View{Subject: subject}, library: image.NewLibrary(scene)}
	if s.Timeline, err = timeline.New(scene, func(text string) { subject.Remark(text) }); err != nil {
		return nil, err
	} else if s.Cursor, err = s.CursorAt(s.End()); err != nil {
		return nil, err
	}
	s.Modules = s.library.Modules(s.Cursor.Guest())
	if s.Texts, err = s.Cursor.Guest().Texts(); err != nil {
		t.remark(err.Error())
	}
	return s, nil
}

// session finds out the language. The order is that of the cost of asking.
func (s *stage) session() (*session.Session, error) {
	for _, open := range []func(program.View) (program.Program, error){golang.Open, node.Open, python.Open} {
		if p, err := open(s.View); err != nil {
			return nil, err
		} else if p != nil {
			return session.New(p, s.Subject), nil
		}
	}
	_, name := s.Program()
	return nil, &program.UnsupportedError{Runtime: "the program " + printable.Text(name), Supported: "Python, Node.js or Go"}
}

// guard turns a panic into an error. Libraries read the recording's ELF, DWARF and source maps, and not all
// of them are proof against a hostile one.
func guard(err *error) {
	if problem := recover(); problem != nil {
		*err = fmt.Errorf("the debugger has failed on this recording: %v\n%s", problem, debug.Stack())
	}
}
