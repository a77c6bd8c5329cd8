//go:build linux && amd64

package player

import (
	"errors"
	"io"

	"github.com/reprise-faas/reprise/recording"
)

// A Walk replays a log an event at a time, for whoever looks at the guest in between. It goes only
// forwards, and so may be of any length. Its Scene holds just the current event.
type Walk struct {
	*Scene
	process *process
	begun   bool
}

// OpenWalk returns a walk whose first event is the given one.
func OpenWalk(r *recording.Recording, log uint32, first uint64, o Options) (*Walk, error) {
	o.From = 0
	s, p, err := seek(r, log, first, o.withDefaults(), needs{interaction: true})
	if err != nil {
		return nil, err
	}
	w := &Walk{Scene: &Scene{Log: log, session: s}, process: p}
	w.renew()
	return w, nil
}

// Guest returns the process as it stands, or nil while its state is not known. Another program is another Guest.
func (w *Walk) Guest() *Guest { return w.Opening }

func (w *Walk) renew() {
	if g := w.process.guest; g == nil {
		w.Opening = nil
	} else if w.Opening == nil || w.Opening.Executor != g.Executor {
		w.Opening = &Guest{Executor: g.Executor, scene: w.Scene, process: w.process}
	}
}

// Next returns the event that is to be played, which is valid until the next one, and its number. After the
// last that is stored, the error is io.EOF.
func (w *Walk) Next() (*recording.Event, uint64, error) {
	p := w.process
	if w.begun {
		if err := p.advance(); errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, 0, io.EOF
		} else if err != nil {
			return nil, 0, p.explain(err)
		}
	}
	if w.begun = true; p.next == nil {
		return nil, 0, io.EOF
	}
	w.Events, w.first = append(w.Events[:0], *p.next), p.index
	return p.next, p.index, nil
}

// Play replays the current event. A failure may show only later, at the latest in Check.
func (w *Walk) Play() error {
	err := w.process.play()
	if w.renew(); err != nil {
		return w.process.explain(err)
	}
	return nil
}

// Check reports whether the events so far have replayed exactly.
func (w *Walk) Check() error { return w.process.explain(nil) }
