//go:build linux && amd64

// Package world runs a changed program inside a rerun's sandbox, and gives it what the recorded one got.
//
// A seccomp filter hands a few system calls to this process, which answers them from the current case: clocks and
// chance from its tapes, connections with package upstream, and some files from memory. The vDSO is patched so that
// clocks are system calls too, and so are the runtime's own sources of chance. All else is the kernel's. Calls run one
// at a time, so whatever happens belongs to the current one.
package world

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/reprise-faas/reprise/replay/rerun/internal/runtimes"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/upstream"
)

// A World has one program, which it starts when it is needed.
type World struct {
	setting  *script.Setting
	upstream *upstream.Server
	launcher *launcher
	vdso     *vdso
	sockets  *sockets

	program *program // nil while none runs; for the goroutine that calls Run
	starts  int
	asked   atomic.Bool // a thread of the program sleeps only until it is answered

	mu        sync.Mutex // guards the rest
	tapes     *tapes
	files     files
	programs  runtimes.Files
	processes map[int]*process // by the id of any of their threads
	caches    [][]byte
	trouble   error // that makes a rerun meaningless
}

// New sets the world up, in the sandbox's first process.
func New(s *script.Setting) (_ *World, err error) {
	w := &World{setting: s, processes: map[int]*process{}, tapes: newTapes(&s.Startup)}
	if w.upstream, err = upstream.New(); err != nil {
		return nil, err
	}
	w.upstream.Reached = w.reached
	if w.vdso, err = newVDSO(); err != nil {
		return nil, fmt.Errorf("cannot take the kernel's clock away from the program: %w", err)
	}
	if w.sockets, err = newSockets(w.upstream); err != nil {
		return nil, err
	}
	if err := w.trust(); err != nil {
		return nil, err
	}
	if w.launcher, err = newLauncher(); err != nil {
		return nil, fmt.Errorf("cannot intercept the program's system calls: %w", err)
	}
	go w.serve(w.launcher.listener)
	return w, nil
}

// Run runs a case.
func (w *World) Run(o script.Order) *script.Take {
	take, run := new(script.Take), w.call
	if o.Call.Stream != 0 {
		run = w.command
	}
	err := run(o, take)
	take.Made, take.Contested = w.upstream.Made()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err = errors.Join(err, w.trouble); err != nil {
		take.Failure = err.Error()
	}
	take.Writes, take.Astray, take.Caches, take.Restarted = w.files.written(), w.tapes.astray(), slices.Clone(w.caches), w.starts > 1
	return take
}

// begin makes a stretch the one that the program gets.
func (w *World) begin(stretch *script.Stretch, choice int) {
	w.upstream.Begin(stretch, choice)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tapes = newTapes(stretch)
	w.files.begin(stretch.Reads, w.setting.Dir, stretch == &w.setting.Startup)
	w.plant(w.tapes.seedsAfter(0))
}

func (w *World) reached(a script.Answer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tapes.reach(a) {
		w.plant(w.tapes.seedsAfter(a.Asked.Event))
	}
}

// plant gives states to the generators of every process, since any of them may get the call.
func (w *World) plant(seeds []script.Seed) {
	if len(seeds) == 0 || w.setting.Recorder != "" {
		return
	}
	for _, pid := range others() {
		if p := w.process(pid); p != nil {
			for _, seed := range seeds {
				p.runtime().SetGenerator(seed.Name, seed.State, p.write)
			}
		}
	}
}
