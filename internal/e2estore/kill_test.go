//go:build linux && amd64

package e2estore

import (
	"math"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const supervisorDied = "supervisor"

func TestSupervisorKilled(t *testing.T) {
	t.Parallel()
	inEachLanguage(t, "python", func(t *testing.T, echo program) {
		inBothStores(t, newSite, func(s *site) {
			kills := scaled(20, 100)
			if s.s3 != nil {
				kills = scaled(3, 100)
			}
			f := s.record(echo, "--keyframe-spacing=100ms")
			l := startLoad(s, 4, 4*time.Millisecond, f.echo)
			for _, stretch := range survive(s, f, l, kills) {
				s.checkReplays(stretch, scaled(2, 3))
			}
		})
	})
}

func TestEveryCallReplaysAfterKills(t *testing.T) {
	t.Parallel()
	inEachLanguage(t, "go", func(t *testing.T, echo program) {
		s := newSite(t)
		f := s.record(echo)
		l := startLoad(s, 2, 150*time.Millisecond, f.echo)
		for _, stretch := range survive(s, f, l, scaled(4, 20)) {
			s.checkReplays(stretch, math.MaxInt)
		}
	})
}

// What a call needs may have been stored by another supervisor, or have come about in a gap.
func TestSupervisorKilledUnderMixedWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(fixture, "--keyframe-spacing=100ms")
	l := startLoad(s, 3, 30*time.Millisecond, f.mixedWork(s))
	for _, stretch := range survive(s, f, l, scaled(4, 50), "forked during a gap") {
		s.checkReplays(stretch, scaled(3, 8))
	}
}

// mixedWork returns a function that calls the fixture's routes in turn.
func (f *function) mixedWork(s *site) func() call {
	python := fixture(s)[0]
	targets := []string{"/spool", "/child", "/chunks", "/read?path=" + python, "/load", "/spool", "/unframed", "/status?code=500"}
	var turn atomic.Int64
	return func() call { return f.post(targets[int(turn.Add(1))%len(targets)], noise(5000)) }
}

// survive kills one supervisor after another, and returns the calls that are recorded all the same.
func survive(s *site, f *function, l *load, kills int, otherReasons ...string) [][]call {
	random := seeded(1)
	for i := range kills {
		// Some supervisors get to record. Most others die as they take over and ask for a keyframe.
		if i%3 == 0 {
			s.awaitRecording(l)
		}
		f.killSupervisor(time.Duration(math.Pow(random.Float64(), 3) * float64(time.Second)))
	}
	s.awaitRecording(l)
	calls := l.stop()
	f.stop()
	stretches := s.checkAccounted(calls, append(otherReasons, supervisorDied)...)
	for _, g := range s.gaps() {
		if g.Until.IsZero() {
			s.Errorf("a gap has no end: %+v", g)
		}
	}
	s.verify()
	return stretches
}

// A call that was listed as running must not stay so when its end falls in a gap.
func TestSupervisorKilledDuringACall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(fixture)
	id, wait := f.begin(f.request("/hang", nil))
	s.awaitRow(id, "running")
	f.killSupervisor(0)
	must(t, f.post("/release", "").err)
	must(t, wait().err)
	l := startLoad(s, 1, 20*time.Millisecond, f.echo)
	s.awaitRecording(l)
	if r := byCallID(s.ls())[id]; r.Outcome != "unknown" {
		t.Errorf("the call is listed as %+v", r)
	} else if replayed := s.try("replay", id); r.Recorded != (replayed.Status == 0) {
		t.Errorf("the call is listed as %+v, and its replay gave %v", r, replayed)
	}
	l.stop()
	f.stop()
	s.verify()
}

// With the standby gone too, nobody is left to write the gap down.
func TestSupervisorAndStandbyKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	f := s.record(goEcho)
	l := startLoad(s, 2, 4*time.Millisecond, f.echo)
	s.awaitRecording(l)
	standby := f.awaitStandby()
	must(t, f.supervisor.Signal(syscall.SIGSTOP)) // or it would start another
	must(t, standby.Kill())
	must(t, f.supervisor.Kill())
	l.await(200)
	calls := l.stop()
	f.stop()
	for _, stretch := range s.checkAccounted(calls, "died") {
		s.checkReplays(stretch, 3)
	}
	s.verify()
}
