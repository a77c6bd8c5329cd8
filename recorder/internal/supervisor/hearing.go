//go:build linux && amd64

package supervisor

import (
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recorder/internal/witness"
)

const (
	// witnessPatience is less than a launcher's.
	witnessPatience = time.Second
	// A testimony of this size does not wait for the commit. During an outage it grows no further.
	testimonySize = 1 << 20
	sightingSize  = 128 // about, without its text
	launcherPath  = "/.reprise/launch"
)

// A hearing takes down what the witness says. The nil hearing is that of a recording without one.
type hearing struct {
	pids  chan int      // of a process in the container; 0 calls the witness off
	ready chan struct{} // closed once the next three are set

	witness *witness.Witness // nil if it cannot watch
	absence error
	since   time.Duration

	begun bool
	heard testimony.Testimony // since the last was stored
	size  int
}

// summonWitness works beside the start of the container, since loading the programs takes a while.
func (s *Supervisor) summonWitness() {
	if !s.config.Witness {
		return
	}
	h := &hearing{pids: make(chan int, 1), ready: make(chan struct{})}
	s.hearing = h
	go func() {
		defer s.tree.ringDoorbell()
		defer close(h.ready)
		h.witness, h.absence = s.openWitness(h.pids)
		if h.since = time.Since(s.config.Started); h.absence != nil {
			s.remark("the recording is unwitnessed: " + h.absence.Error())
		}
	}()
}

func (s *Supervisor) openWitness(pids <-chan int) (*witness.Witness, error) {
	w, err := witness.Open(witness.Options{
		Dir: s.config.CacheDir, Started: s.config.Started, Stub: s.tree.Image, Listener: s.tree.Listener, Wake: s.tree.ringDoorbell,
	})
	if err != nil {
		return nil, err
	}
	cgroup := s.config.Cgroup
	if cgroup == "" {
		pid := <-pids
		if pid == 0 {
			w.Close()
			return nil, nil
		}
		cgroup, err = witness.CgroupOf(pid)
	}
	if err == nil {
		err = w.Watch(cgroup)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// point tells the witness of a process, unless it knows of one. Any goroutine may call it.
func (h *hearing) point(pid int) {
	if h != nil && pid != 0 {
		select {
		case h.pids <- pid:
		default:
		}
	}
}

// AwaitWitness holds up a process that is about to be recorded, briefly, until the witness watches.
// Any goroutine may call it.
func (s *Supervisor) AwaitWitness(pid int) {
	if h := s.hearing; h != nil {
		h.point(pid)
		select {
		case <-h.ready:
		case <-time.After(witnessPatience):
		}
	}
}

func (h *hearing) isReady() bool {
	if h == nil {
		return false
	}
	select {
	case <-h.ready:
		return true
	default:
		return false
	}
}

// hearWitness reports whether there is more to come.
func (s *Supervisor) hearWitness(isLast bool) (busy bool) {
	h := s.hearing
	if !h.isReady() {
		return false
	}
	t := &h.heard
	if !h.begun {
		if h.begun, t.From = true, h.since; h.absence != nil {
			t.Absent = h.absence.Error()
		}
	}
	if t.Until = max(s.clock.now(), t.From); h.witness == nil {
		return false
	}
	known := len(t.Sightings)
	busy = h.witness.Hear(t, isLast)
	news := slices.DeleteFunc(t.Sightings[known:], func(seen testimony.Sighting) bool {
		return seen.Kind == testimony.Exec && seen.Subject == launcherPath
	})
	switch t.Sightings = t.Sightings[:known+len(news)]; {
	case s.pause.inForce: // the operator wants nothing stored from then on
		t.Until, t.Sightings = max(s.pause.since, t.From), t.Sightings[:known]
		s.testify()
		*t, h.size = testimony.Testimony{From: s.clock.now(), Until: s.clock.now()}, 0
	case h.size >= testimonySize:
		t.Lost, t.Sightings = t.Lost+uint64(len(news)), t.Sightings[:known]
	default:
		s.weigh(news)
	}
	if h.size >= testimonySize {
		s.testify()
	}
	return busy
}

// weigh sees to it that sightings are committed: at once if no log may tell of them.
func (s *Supervisor) weigh(news []testimony.Sighting) {
	for _, seen := range news {
		s.hearing.size += sightingSize + len(seen.Subject) + len(seen.Detail)
		switch s.archive.hasEvents = true; seen.Kind {
		case testimony.Exec, testimony.Tamper, testimony.Bypass, testimony.Moved:
			s.archive.news = max(s.archive.news, 1)
		}
	}
}

// testify adds what has been heard to the next commit. If that is lost, its period is unwitnessed.
func (s *Supervisor) testify() {
	h, a := s.hearing, &s.archive
	if h == nil || !h.begun || !a.works() || a.catalog == nil || h.witness == nil && h.heard.Absent == "" {
		return
	}
	if t := &h.heard; t.Until > t.From || len(t.Sightings) > 0 || t.Absent != "" {
		a.catalog.AddTestimony(t)
	}
	h.heard, h.size = testimony.Testimony{From: h.heard.Until, Until: h.heard.Until}, 0
}

func (h *hearing) close() {
	if h == nil {
		return
	}
	select {
	case h.pids <- 0:
	default:
	}
	if <-h.ready; h.witness != nil {
		h.witness.Close()
	}
}
