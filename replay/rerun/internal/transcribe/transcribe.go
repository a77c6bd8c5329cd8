//go:build linux && amd64

// Package transcribe makes the cases of a rerun from an exact replay.
//
// One walk goes through a process's log, over its start and then over each call. While a call is under way it has
// a window, into which goes whatever a thread that works for it gets from outside.
package transcribe

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/wiretap"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

const (
	// maxStartup bounds the events that count as a process's start.
	maxStartup = 1_000_000
	// maxLate is how many events after a call's last may still bring the answers to what it asked.
	maxLate = 5000
	// maxChildren bounds the descendants of a call that are listened to.
	maxChildren = 64
)

// errLacksBeginning means that a connection has to be followed from further back.
var errLacksBeginning = errors.New("a connection was not seen from its beginning")

// Process completes the cases of one recorded process, which are in the order of their requests and have only
// what the index knows, and passes each on. It fails only if emit does: any other trouble is a case's Problem.
func Process(r *recording.Recording, o player.Options, cases []*script.Case, emit func(*script.Case) error) error {
	o.Remark = nil
	t := &transcriber{recording: r, options: o, waiting: cases, emit: emit, process: &script.Process{Manifest: r.Manifest}}
	defer t.closeWalk()
	if first := &cases[0].Call; first.Stream == 0 && r.Manifest.Excerpt.FirstEvents[first.Log] <= 1 {
		t.startup(first)
	}
	for len(t.waiting) > 0 && t.failure == nil {
		c := t.waiting[0]
		err := errors.New(c.Problem)
		if c.Problem == "" && c.Call.Stream != 0 {
			err = t.command(c)
		} else if c.Problem == "" {
			err = t.calls()
		}
		if err == nil {
			continue
		}
		if t.closeWalk(); errors.Is(err, errLacksBeginning) || t.reach == far {
			t.reach++
		} else {
			t.waiting[0].Problem, t.waiting[0].Stretch = err.Error(), script.Stretch{}
			t.pass()
		}
	}
	return t.failure
}

type transcriber struct {
	recording *recording.Recording
	options   player.Options
	process   *script.Process
	announced bool // the process, by a case
	waiting   []*script.Case
	emit      func(*script.Case) error
	failure   error // of emit

	listener *listener
	reach    reach
}

// A reach says where walks begin.
type reach int

const (
	near     reach = iota // at a call
	far                   // as far before it as is affordable
	nearOnly              // since what lies further back has failed to replay
)

func (t *transcriber) closeWalk() {
	if t.listener != nil {
		t.listener.walk.Close()
		t.listener = nil
	}
}

func (t *transcriber) openWalk(log uint32, event uint64) (err error) {
	t.closeWalk()
	t.listener, err = listen(t.recording, log, event, t.options)
	return err
}

// pass emits the first case.
func (t *transcriber) pass() {
	c := t.waiting[0]
	if t.waiting[0], t.waiting = nil, t.waiting[1:]; !t.announced && c.Problem == "" {
		c.Process, t.announced = t.process, true
	}
	c.Call.Timeline = nil
	t.failure = t.emit(c)
}

// startup listens up to the process's first request. If that fails, the calls can do without.
func (t *transcriber) startup(first *recording.Invocation) {
	if t.openWalk(first.Log, 1) != nil {
		return
	}
	l, w := t.listener, &window{Stretch: &t.process.Startup}
	l.open(w)
	var err error
	for err == nil && l.tap.Open() == 0 && l.number+1 < min(first.Request.First, maxStartup) {
		err = l.step()
	}
	if l.close(w); cmp.Or(err, l.walk.Check()) != nil {
		t.closeWalk()
		t.process.Startup = script.Stretch{}
		return
	}
	w.Reads, w.Writes = w.files.whole(), w.files.written()
}

// calls transcribes the first waiting case, and those that overlap with it.
func (t *transcriber) calls() error {
	first := &t.waiting[0].Call
	start := first.Request.First
	if t.reach == far {
		start = wiretap.Earliest(t.recording, first)
	}
	origin, err := t.recording.Origin(first.Log, start)
	if l := t.listener; err == nil && (l == nil || l.number >= first.Request.First || origin.Event > l.number) {
		err = t.openWalk(first.Log, start)
	}
	if err != nil {
		return err
	}
	l := t.listener
	var windows []*window // of the first waiting cases
	for ended := false; t.failure == nil; {
		if i := len(windows); i < len(t.waiting) && t.waiting[i].Problem == "" && t.waiting[i].Call.Request.First == l.number+1 {
			windows = append(windows, newWindow(t.waiting[i]))
			l.open(windows[i])
			continue
		}
		if err := l.step(); err != nil && (err != io.EOF || len(windows) == 0) {
			return err
		} else if ended = err != nil; len(windows) == 0 {
			continue
		}
		for _, w := range windows {
			if !t.announced && t.process.Environ == nil {
				l.describe(t.process)
			}
			if l.number >= w.call.Call.LastEvent || ended {
				l.close(w)
			}
		}
		for len(windows) > 0 && windows[0].closed && (ended || !windows[0].awaits() || l.number > windows[0].call.Call.LastEvent+maxLate) {
			if err := t.finish(windows[0]); err != nil {
				return err
			}
			if windows = windows[1:]; len(windows) == 0 {
				return nil
			}
		}
	}
	return nil
}

func (t *transcriber) finish(w *window) error {
	if err := cmp.Or(t.listener.walk.Check(), w.failure); err != nil {
		return err
	}
	lacks := func(a script.Answer) bool { return wiretap.Heard{Exchange: a.Exchange}.LacksBeginning() }
	if call := &w.call.Call; t.reach == near && slices.ContainsFunc(w.Answers, lacks) && wiretap.Earliest(t.recording, call) < t.listener.first {
		return errLacksBeginning
	}
	if err := t.children(w); err != nil {
		return err
	}
	w.conclude()
	t.pass()
	return nil
}

// children adds what the processes that a call has started got from outside.
func (t *transcriber) children(w *window) error {
	for i := 0; i < min(len(w.children), maxChildren); i++ {
		l, err := listen(t.recording, w.children[i], 1, t.options)
		if err != nil {
			return err
		}
		child := &window{Stretch: w.Stretch, labels: w.labels, files: w.files, child: true}
		if w.call.Call.Stream != 0 && w.request.Len() == 0 { // a script leaves that to its commands
			l.stdin = &w.request
		}
		err = l.toEnd(child)
		if l.walk.Close(); err != nil {
			return err
		}
		w.children = append(w.children, child.children...)
	}
	return nil
}

// command transcribes a process that was started for its call.
func (t *transcriber) command(c *script.Case) error {
	if err := t.openWalk(c.Call.Log, c.Call.Request.First); err != nil {
		return err
	}
	w, l := newWindow(c), t.listener
	w.turn, l.stdin, l.beforeEnd = 0, &w.request, func() { l.describe(t.process) }
	err := l.toEnd(w)
	if t.closeWalk(); err != nil {
		return err
	}
	o := t.options
	o.Response = &w.response
	if _, err := player.Invocation(t.recording, &c.Call, o); err != nil {
		return err
	} else if err := t.children(w); err != nil {
		return err
	}
	w.conclude()
	t.pass()
	return nil
}

// describe notes what does not change in a process's life.
func (l *listener) describe(p *script.Process) {
	if l.process == nil {
		return
	}
	l.refresh()
	p.Environ = environOf(l.guest)
	if addr, size := l.process.Birthmark(); size > 0 {
		p.Birthmark = l.guest.Bytes(addr, size)
	}
	texts, _ := l.guest.Texts() // without them, a folder has to be laid over the working one
	p.Sources = slices.Sorted(maps.Keys(texts))
}
